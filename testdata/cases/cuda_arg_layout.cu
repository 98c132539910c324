// One name, two argument layouts: the host can fit only one of them.
// builds: nvcc nvcc-rdc clang-cuda
// gpus: sm_80 sm_90
// expect: error argument-layout | tally( | sm_80 sm_90
#if __CUDA_ARCH__ == 800
struct vote { unsigned lanes[1]; };
#else
struct vote { unsigned lanes[2]; };
#endif
__global__ void tally(vote v, int weight, int *o) { *o = v.lanes[0] * weight; }
void go(vote v, int *o) { tally<<<1, 1>>>(v, 1, o); }
