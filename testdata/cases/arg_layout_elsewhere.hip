// The kernel's own source never uses the type on the host, so only the launcher describes it.
// builds: linux:14,22 windows:22
// gpus: gfx90a
// flags: -g
// with: arg_layout_elsewhere_launcher.hip
// expect: error argument-layout | work( | gfx90a
#include "minihip.h"
namespace queue {
template <class T, unsigned N> struct job {
#ifndef __HIP_DEVICE_COMPILE__
  const char *label;
#endif
  T *out[N];
};
}
__global__ void work(queue::job<const unsigned long long, 2> j, int *o) { *o = *j.out[0]; }
