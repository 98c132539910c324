// nvcc registers 128 bytes for `weights`, as its only device pass has it.
#if defined(__CUDA_ARCH__)
constexpr int lanes = 32;
#else
constexpr int lanes = 64;
#endif
__constant__ int weights[lanes];
__managed__ int tally[100];
__device__ int sound[3];
__global__ void first(int *o) { *o = weights[0] + tally[1] + sound[2]; }
