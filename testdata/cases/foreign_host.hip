// The host's CPU is not supported, so its half must not pass.
// builds: riscv
// prebuilt: riscv
// gpus: gfx90a
// expect: unchecked
#include "minihip.h"
__global__ void plain(int *o) { *o = 1; }
