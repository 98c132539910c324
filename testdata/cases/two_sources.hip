// Two sources share a template kernel and have private names in common, with different layouts.
// builds: linux:14,19,22 windows:22 rdc rdc-clang14 rdc-static-library rdc-new-driver static-runtime mold partial-link lto
// prebuilt: linux:22 rdc rdc-static-library
// gpus: gfx90a
// flags: -g
// with: two_sources_other.hip
// registers: 6 0
// expect: clean
#include "minihip.h"
template <class T> __global__ void fill(T *o) { *o = 1; }
namespace { struct job { int *out; }; __global__ void work(job j) { *j.out = 1; } }
static __global__ void local(int *o) { *o = 1; }
void one(int *o) { job j{o}; fill<<<1, 1>>>(o); local<<<1, 1>>>(o); work<<<1, 1>>>(j); }
