// The host registers 256 bytes; sm_80 defines 128.
// builds: [cuda]
// prebuilt: nvcc
// gpus: sm_80 sm_90
// expect: error variable-size | weights | sm_80
#if __CUDA_ARCH__ == 800
constexpr int lanes = 32;
#else
constexpr int lanes = 64;
#endif
__constant__ int weights[lanes];
__global__ void first(int *o) { *o = weights[*o]; }
void go(int *o) { first<<<1, 1>>>(o); }
