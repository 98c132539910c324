// The host registers 256 bytes; gfx1030 defines 128.
// builds: linux:14,19,22 windows:14,19,22 rdc rdc-clang14 static-runtime arm64 rdc-static-library
// prebuilt: linux:22
// gpus: gfx90a gfx1030
// expect: error variable-size | weights | gfx1030
#include "minihip.h"
#ifdef __gfx1030__
constexpr int lanes = 32;
#else
constexpr int lanes = 64;
#endif
__constant__ int weights[lanes];
__global__ void first(int *o) { *o = weights[0]; }
