// Control: nothing here may be reported.
// builds: linux:14,19,22 windows:14,19,22
// prebuilt: clean=linux:22
// gpus: gfx90a
// flags: -g
// expect: clean
#include "minihip.h"
template <class F> __global__ void apply(F f, int *o) { *o = f(); }
__global__ void plain(size_t n, long *o) { *o = n; }
__device__ int table[4];
void go(int *o) { apply<<<1, 1>>>([] __device__ { return table[1]; }, o); }
struct span { float *data; int size; char tag; };
__global__ void by_value(span s, char c) { *s.data = s.size + c; }
void go(span s) { by_value<<<1, 1>>>(s, 'c'); }
