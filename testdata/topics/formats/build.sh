#!/usr/bin/env bash
# shellcheck source=testdata/topics/tools.sh
source "$(dirname "$0")/../tools.sh"

for target in 80 90a; do
  cuda "" -cubin -arch="sm_$target" ../facts.cu -o "facts-sm_$target.cubin"
done
cuda "" -ptx -arch=compute_80 ../facts.cu -o facts-compute_80.ptx
clang-22 -x hip -O2 -nogpuinc -nogpulib --offload-arch=gfx90a --cuda-device-only --no-gpu-bundle-output \
  ../facts.cu -o facts-gfx90a.hsaco
clang-19 -x cuda -O2 -w -nogpuinc -nogpulib --offload-arch=sm_80 --cuda-device-only -emit-llvm -c \
  ../annotated.cu -o annotated.bc
