// Each -fgpu-rdc source that uses the inline variable registers it.
inline __device__ int limit;

__global__ void KERNEL(int *p) { *p = limit; }
void SETTER(int value) { hipMemcpyToSymbol(&limit, &value, sizeof value); }
