// The host half comes from another build than the device half.
// builds: linux:22
// prebuilt: linux:22
// gpus: gfx90a
// rewrite: _ZL5localPi => _ZL5localPi.intern.5d2c09a1f37be644
// expect: error missing-kernel unit-hash | local( | gfx90a
#include "minihip.h"
static __global__ void local(int *o) { *o = 1; }
void go(int *o) { local<<<1, 1>>>(o); }
