// The only launch is invisible to the device pass, so the template is never instantiated there.
// Clang registers it all the same. nvcc does not, and launches a null kernel.
// builds: clang-cuda* nvcc nvcc-O0 nvcc-debug nvcc-lz4 nvcc-zstd nvcc-stand-in nvcc-*cudart nvcc-rdc*
// prebuilt: nvcc nvcc-O0
// gpus: sm_80
// expect: error missing-kernel absent | clear<double>? | sm_80
template <class T> __global__ void clear(T *o) { *o = 0; }
void go(float *a, double *b) {
  clear<<<1, 1>>>(a);
#ifndef __CUDA_ARCH__
  clear<<<1, 1>>>(b);
#endif
}
