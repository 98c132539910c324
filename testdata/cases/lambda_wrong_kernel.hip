// Same shift with two launches: the first name resolves, but to the code of the second lambda.
// builds: linux:14,19,22 windows:14,19,22 rdc rdc-static-library
// prebuilt: linux:22
// gpus: gfx90a
// expect: error missing-kernel lambda-number | {lambda()#3} | gfx90a
#include "minihip.h"
template <class F> __global__ void apply(F f, int *o) { *o = f(); }
void note(int);
void go(int *o) {
#ifndef __HIP_DEVICE_COMPILE__
  [] { note(1); }();
#endif
  apply<<<1, 1>>>([] __device__ { return 111; }, o);
  apply<<<1, 1>>>([] __device__ { return 222; }, o);
}
