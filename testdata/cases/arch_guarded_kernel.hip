// The guard removes the whole kernel, not only its body, for one GPU.
// builds: linux:14,19,22 windows:14,19,22 rdc rdc-static-library
// prebuilt: linux:22
// gpus: gfx90a gfx1030
// expect: warning partial-kernel | matrix_path | gfx1030
#include "minihip.h"
#if !defined(__HIP_DEVICE_COMPILE__) || defined(__gfx90a__)
__global__ void matrix_path(float *o) { *o = 1; }
#endif
__global__ void scalar_path(float *o) { *o = 2; }
