// Compiled with -fgpu-rdc and linked without the device link.
// builds: no-device-link*
// prebuilt: no-device-link*
// gpus: gfx90a
// registers: 1 0
// expect: error unlinked-device-code | |
#include "minihip.h"
__global__ void plain(int *o) { *o = 1; }
