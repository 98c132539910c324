// Names agree; the struct passed by value does not.
// builds: linux:14,19,22 windows:14,19,22 dwarf4-types dwarf-compressed debug-link build-id arm64 rdc rdc-new-driver rdc-static-library
// prebuilt: linux:22 windows:22 debug-link
// gpus: gfx90a
// flags: -g
// expect: error argument-layout | work(job) | gfx90a
#include "minihip.h"
struct job {
#ifndef __HIP_DEVICE_COMPILE__
  const char *label;
#endif
  int *out;
};
__global__ void work(job j) { *j.out = 1; }
void go(job j) { work<<<1, 1>>>(j); }
