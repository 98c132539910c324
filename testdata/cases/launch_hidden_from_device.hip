// The only launch is invisible to the device pass, so the template is never instantiated there.
// builds: linux:14,19,22 windows:14,19,22
// prebuilt: linux:22
// gpus: gfx90a
// expect: error missing-kernel absent | clear<double> | gfx90a
#include "minihip.h"
template <class T> __global__ void clear(T *o) { *o = 0; }
void go(float *a, double *b) {
  clear<<<1, 1>>>(a);
#ifndef __HIP_DEVICE_COMPILE__
  clear<<<1, 1>>>(b);
#endif
}
