// No #ifdef. The device pass ignores the calling convention; the host mangles it into the name.
// builds: windows:14,19,22
// prebuilt: windows:22
// gpus: gfx90a
// expect: error missing-kernel calling-convention | tagged< | gfx90a
#include "minihip.h"
template <class Sig> __global__ void tagged(int *o) { *o = 1; }
void go(int *o) { tagged<void __attribute__((sysv_abi)) (short)><<<1, 1>>>(o); }
