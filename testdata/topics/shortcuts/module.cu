// Sound as it stands. Each macro adds a fault that only some targets show.
#include <cassert>

struct Pair {
  int first;
#if defined(LAYOUT) && __CUDA_ARCH__ >= 890
  int extra;
#endif
};

__constant__ int weights[8];

template <class T> __global__ void __launch_bounds__(256) scale(T *out, T factor, int count) {
  __shared__ T staged[256];
  assert(count > 0);
  staged[threadIdx.x] = out[threadIdx.x] * factor;
  __syncthreads();
  for (int i = 0; i < count; i++) out[i] += staged[i] * weights[i % 8];
}
template __global__ void scale(float *, float, int);
template __global__ void scale(double *, double, int);

#ifdef SHARED
// It would fit, but for the kernel's own 1 KiB.
void launch(float *out) { scale<<<1, 256, 48 * 1024 - 512>>>(out, 2.0f, 1); }
#endif

__global__ void unpack(int *out, Pair pair) {
#if !defined(HOLLOW) || __CUDA_ARCH__ == 800
  out[threadIdx.x] += pair.first;
#endif
}

#if !defined(PARTIAL) || __CUDA_ARCH__ != 890
__global__ void everywhere(int *out) { out[threadIdx.x] += 1; }
#endif
