// The host registers the launch stub's name in place of the kernel's.
// builds: linux:19,22
// prebuilt: linux:22
// gpus: gfx90a
// rewrite: _Z5resetPi => _Z20__device_stub__resetPi
// expect: error missing-kernel stub-name | __device_stub__reset | gfx90a
#include "minihip.h"
__global__ void reset(int *o) { *o = 0; }
