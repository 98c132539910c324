// The file's only kernel, whose body is on neither the oldest nor the newest target.
__global__ void alone(int *out) {
#if __CUDA_ARCH__ == 800
  out[threadIdx.x] += 1;
#endif
}
