#!/usr/bin/env bash
# PTXAS_12 is the ptxas of a CUDA 12 toolkit, for the targets that CUDA 13 has dropped.
# shellcheck source=testdata/topics/tools.sh
source "$(dirname "$0")/../tools.sh"

for target in 75 90 120; do
  cuda "" -cubin -arch="sm_$target" ../bodies.cu -o "bodies-sm_$target.cubin"
done
cuda "" -cubin -arch=sm_80 -rdc=true ../bodies.cu -o bodies-sm_80-relocatable.cubin
cuda "" -ptx -arch=compute_75 ../bodies.cu -o bodies-compute_75.ptx
sed -e 's/^\.version.*/.version 8.0/' -e 's/^\.target.*/.target sm_50/' bodies-compute_75.ptx >old.ptx
for target in 50 70; do
  "$PTXAS_12" -arch "sm_$target" old.ptx -o "bodies-sm_$target.cubin"
done
rm old.ptx
for target in gfx803 gfx90a gfx1030 gfx1103 gfx1201 gfx1250; do
  hip 22 --offload-arch="$target" --cuda-device-only --no-gpu-bundle-output ../bodies.hip -o "bodies-$target.hsaco"
done
hip 22 --offload-arch=gfx1103 --cuda-device-only --no-gpu-bundle-output -DNO_ASSERTION ../bodies.hip \
  -o bodies-gfx1103-no-assertion.hsaco

guarded() { cuda "$2" -c ../guarded.cu -o "$1.o" -compress-mode=size -Xfatbin -compress-all "-DWHEN=$3" "-DOTHERWISE=$4" "${@:5}"; }
exact='defined(__CUDA_ARCH_FEAT_SM90_ALL)'
guarded empty-before-80 "$(cubins 75 80)" '__CUDA_ARCH__>=800' ''
guarded alone "$(cubins 75 80)" '__CUDA_ARCH__>=800' '' -DALONE
guarded old-ptx "$(ptx 75) $(cubins 100)" '__CUDA_ARCH__>=900' 'printf("old")'
guarded without-a "$(cubins 90)" "$exact" '__trap()'
guarded beside-a "$(cubins 90 90a)" "$exact" '__trap()'
guarded greeting "$(cubins 75 120) $(ptx 80)" 0 'printf("hello")'
hip 22 --offload-arch=gfx1100,gfx1103 --offload-compress -c ../guarded.hip -o trap-on-gfx1103.o
