// Targets that serve more than one GPU.
// builds: generic spirv
// prebuilt: generic=generic spirv=spirv
// registers: 1 1
// expect: clean
#include "minihip.h"
__attribute__((visibility("default"))) __device__ int counter;
__global__ void plain(int *o) { *o = counter; }
