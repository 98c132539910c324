#!/usr/bin/env bash
# OpenMP offloading as each clang lays it out, and a SYCL object.
# shellcheck source=testdata/topics/tools.sh
source "$(dirname "$0")/../tools.sh"

# Empty libraries stand in for the host's runtimes.
for library in omp omptarget ompdevice omptarget.devicertl; do printf '!<arch>\n' >"lib$library.a"; done

# The arguments are the name, clang's version, and the flags that choose the devices.
build() {
  local -a clang=("clang-$2" -O2 -w -fPIC -fopenmp -fopenmp-version=51 -nogpulib -ffile-prefix-map="$PWD=." "${@:3}")
  "${clang[@]}" -nogpuinc -c ../regions.cpp -o "$1.o"
  "${clang[@]}" -nogpuinc -c ../runtime.c -o runtime.o
  "${clang[@]}" -shared -s -Wl,-z,noseparate-code -L. "$1.o" runtime.o -o "$1.so"
}
build amd14 14 -fopenmp-targets=amdgcn-amd-amdhsa -Xopenmp-target=amdgcn-amd-amdhsa -march=gfx90a
build amd19 19 --offload-arch=gfx90a
build nvidia19 19 --offload-arch=sm_80
build both22 22 --offload-arch=gfx90a,sm_80
build jit22 22 --offload-arch=gfx90a -fopenmp-target-jit
build cpu22 22 -fopenmp-targets=x86_64-pc-linux-gnu
cc -shared -s -nostartfiles both22.o -o unlinked.so
rm ./*.a runtime.o jit22.o cpu22.o

clang-22 -O2 -fsycl -ffile-prefix-map="$PWD=." -c ../sycl.cpp -o sycl.o
