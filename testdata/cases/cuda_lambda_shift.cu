// A lambda that the sm_80 pass skips takes a number, so the kernel's lambda is #1 there and #2 elsewhere.
// builds: [cuda]
// prebuilt: nvcc-zstd nvcc-rdc
// gpus: sm_80 sm_90
// expect: error missing-kernel lambda-number | apply< | sm_80
template <class F> __global__ void apply(F f, int *o) { *o = f(); }
void go(int *o) {
#if __CUDA_ARCH__ != 800
  auto spare = [] __device__ { return 1; };
#endif
  apply<<<1, 1>>>([] __device__ { return 7; }, o);
}
