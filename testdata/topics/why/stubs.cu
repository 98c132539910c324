// Kernels whose bodies need sm_80, and one that every target has.
#include <cstdio>

template <int Rows> __global__ void row_dot(float *p) {
#if __CUDA_ARCH__ >= 800
  for (int i = 1; i < Rows; i++) p[threadIdx.x] += p[32 * i];
#else
  printf("kernel %s has no device code compatible with CUDA arch %d\n", __func__, 750);
  __trap();
#endif
}

__global__ void attend(float *p) {
#if __CUDA_ARCH__ >= 800
  for (int i = 1; i < 8; i++) p[threadIdx.x] *= p[32 * i];
#else
  printf("attend: these tiles are too wide for this build\n");
#endif
}

__global__ void scale(float *p) { p[threadIdx.x] *= 2; }

void run(float *p) {
  row_dot<8><<<1, 32>>>(p);
  attend<<<1, 32>>>(p);
  scale<<<1, 32>>>(p);
}
