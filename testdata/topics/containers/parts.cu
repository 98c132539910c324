// Two sources that need a device link.
#ifdef CALLEE
__device__ int half(int value) { return value / 2; }
__global__ void clear(int *out) { *out = 0; }
#else
__device__ int half(int);
__global__ void halve(int *out) { *out = half(*out); }
#endif
