// One name, two argument layouts: the host can fit only one of them.
// builds: linux:14,19,22 windows:22 rdc rdc-clang19 rdc-new-driver rdc-static-library
// prebuilt: linux:22
// gpus: gfx90a gfx1030
// expect: error argument-layout | tally( | gfx1030 gfx90a
#include "minihip.h"
#ifdef __gfx1030__
struct vote { unsigned lanes[1]; };
#else
struct vote { unsigned lanes[2]; };
#endif
__global__ void tally(vote v, int weight, int *o) { *o = v.lanes[0] * weight; }
