// Compiled apart from module.cu. Its function gives the device link attributes that are no kernel's.
#include <cstdio>

__device__ __noinline__ int twice(int *at) { return *at += *at; }

__global__ void calls(int *out, int count, long stride) {
  for (int i = 0; i < count; i++) out[i] = twice(out + i * stride) + twice(out + threadIdx.x);
  if (out[0] < 0) printf("%d %d\n", count, out[1]);
  for (int i = 0; i < count; i++) out[i * stride] += twice(out + i);
}
