// One instantiation per tuning, all but one empty on each GPU; the host picks at run time. This is deliberate.
// builds: linux:19,22 windows:22 rdc rdc-new-driver rdc-static-library
// prebuilt: linux:22
// gpus: gfx90a gfx1030
// expect: warning partial-kernel | sort<90, 64> | gfx1030
// expect: warning hollow-kernel | sort<1030, 32> | gfx90a
#include "minihip.h"
#ifdef __gfx1030__
constexpr int native = 1030, lanes = 32;
#else
constexpr int native = 90, lanes = 64;
#endif
template <int Tuning, int Lanes> __global__ void sort(int *o) {
  if constexpr (Tuning == native) o[*o] = o[Lanes] * o[Tuning];
}
void go(int *o, bool rdna) {
  if (rdna) sort<1030, 32><<<1, 1>>>(o);
  else sort<90, lanes><<<1, 1>>>(o);
}
