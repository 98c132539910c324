#ifdef __clang__
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __launch_bounds__(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#endif

// These names start like those of a compiler's or a sanitizer's own.
__constant__ int _params;
extern "C" __global__ void skip_asan_check(int *out) { *out = _params; }

extern "C" __global__ void __launch_bounds__(128) bounded(int *out) {
  __shared__ volatile int staged[100];
  staged[out[0]] = 1;
  out[1] = staged[out[2]];
}
