// The guard removes the whole kernel, not only its body, for one GPU.
// builds: [cuda]
// gpus: sm_80 sm_90
// expect: warning partial-kernel | matrix_path | sm_80
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
__global__ void matrix_path(float *o) { *o = 1; }
#endif
__global__ void scalar_path(float *o) { *o = 2; }
void go(float *o) {
  scalar_path<<<1, 1>>>(o);
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
  matrix_path<<<1, 1>>>(o);
#endif
}
