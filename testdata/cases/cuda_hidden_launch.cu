// The only launch is invisible to the device pass, so the template is never instantiated there.
// Clang registers it all the same. nvcc does not, and only its unoptimized launch code shows the fault.
// builds: clang-cuda* nvcc-O0
// prebuilt: nvcc-O0
// gpus: sm_80
// expect: error missing-kernel absent
template <class T> __global__ void clear(T *o) { *o = 0; }
void go(float *a, double *b) {
  clear<<<1, 1>>>(a);
#ifndef __CUDA_ARCH__
  clear<<<1, 1>>>(b);
#endif
}
