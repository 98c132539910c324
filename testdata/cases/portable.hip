// One kernel and one variable, for builds whose device code is out of the ordinary.
// builds: generic spirv device-asan
// prebuilt: generic=generic spirv=spirv device-asan=device-asan
// registers: 1 1
// expect: clean
#include "minihip.h"
__attribute__((visibility("default"))) __device__ int counter;
__global__ void plain(int *o) { *o = counter; }
