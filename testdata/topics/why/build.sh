#!/usr/bin/env bash
# The causes behind the messages that `why` knows, where no other topic has one.
# shellcheck source=testdata/topics/tools.sh
source "$(dirname "$0")/../tools.sh"

cuda "$(ptx 75)" -c ../stubs.cu -o stubs-ptx.o
cuda "$(cubins 75 80)" -c ../stubs.cu -o stubs.o
cuda "$(cubins 86)" -c ../wide.cu -o wide.o
cuda "$(cubins 80)" -DDEFINES -c ../fill.cu -o fill-defined.o
cuda "$(cubins 80)" -c ../fill.cu -o fill-launched.o
hip 19 --offload-arch=gfx906 --gpu-max-threads-per-block=256 -c ../talks.hip -o talks.o

for part in a b; do
  hip 19 -fgpu-rdc --offload-arch=gfx90a -DKERNEL="read_$part" -DSETTER="set_$part" -c ../twice.hip -o "rdc-$part.o"
done
clang-19 -w -shared -nostdlib -fgpu-rdc --hip-link -nogpulib -no-hip-rt --offload-arch=gfx90a -fuse-ld=lld \
  rdc-a.o rdc-b.o -o twice.so
rm rdc-b.o

library() { clang-22 -shared -fPIC -nostdlib -fuse-ld=lld -s ../library.c -o "$@"; }
library old-runtime.so -DDEFINES=cudaMalloc
library new-runtime.so -DDEFINES=cudaLibraryLoadData
library libcudart.so.13 -DDEFINES=cudaMalloc -Wl,-soname,libcudart.so.13
library libcuda.so.1 -DDEFINES=cuInit -Wl,-soname,libcuda.so.1
library needs-runtime.so -DDEFINES=start -DCALLS=cudaMalloc libcudart.so.13 libcuda.so.1
rm libcudart.so.13 libcuda.so.1
library extension.so -DDEFINES=start -DCALLS=cudaLibraryLoadData
