#!/usr/bin/env bash
# shellcheck source=testdata/topics/tools.sh
source "$(dirname "$0")/../tools.sh"

module() { cuda "$(cubins 75 80 89 120)" -c ../module.cu -Xfatbin -compress-all "$@"; }
module -compress-mode=speed -o sound-lz4.o
module -compress-mode=size -o sound-zstd.o
for fault in LAYOUT HOLLOW PARTIAL; do
  module -compress-mode=size "-D$fault" -o "${fault,,}.o"
done
cuda "$(cubins 75 80 89 120)" -c ../alone.cu -Xfatbin -compress-all -o alone.o
cuda_library "$(cubins 75 80 89 120)" -Xfatbin -compress-all -DSHARED ../module.cu -Xlinker -s -o shared.so
for target in 80 120; do
  cuda "" -cubin -arch="sm_$target" ../module.cu -o "sm_$target.cubin"
done

# nvcc records the source's absolute path, so the PTX is given a relative one.
cuda "" -ptx -arch=compute_80 -lineinfo ../module.cu -o - | sed -E 's|^(\s*\.file\s+[0-9]+) ".*/|\1 "|' >lines.ptx
ptxas -arch sm_80 -lineinfo lines.ptx -o lines.cubin
rm lines.ptx

# nvlink orders the attributes otherwise than ptxas, and not alike for each GPU.
for target in 80 120; do
  cuda "" -rdc=true -cubin -arch="sm_$target" ../module.cu -o module.cubin
  cuda "" -rdc=true -cubin -arch="sm_$target" ../linked.cu -o linked.cubin
  nvlink -arch "sm_$target" module.cubin linked.cubin -o "linked-sm_$target.cubin"
done
rm module.cubin linked.cubin

# PTXAS_12 is the ptxas of a CUDA 12 toolkit, which lays its cubins out differently.
cuda "" -ptx -arch=compute_75 ../module.cu -o - |
  sed -e 's/^\.version.*/.version 8.7/' -e 's/^\.target.*/.target sm_50/' >old.ptx
for target in 50 70 100; do
  "$PTXAS_12" -arch "sm_$target" old.ptx -o "sm_$target.cubin"
done
rm old.ptx
