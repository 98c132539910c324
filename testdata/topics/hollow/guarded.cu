// The body of `tile` exists only where WHEN holds.
#include <cstdio>

__global__ void marker() {}

__global__ void tile(int *out) {
#if WHEN
  out[threadIdx.x] += out[threadIdx.x + 32];
#else
  OTHERWISE;
#endif
}

#ifndef ALONE
__global__ void portable(int *out) { *out = 1; }
#endif
