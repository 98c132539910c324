// Before clang 9 a Windows host registered its own Microsoft-ABI names. The rewrites put that fault back.
// builds: windows:19,22
// prebuilt: windows:22
// gpus: gfx1100
// rewrite: _Z4axpyfPKfPf => ?axpy@@YAXMPEBMPEAM@Z
// rewrite: _Z4axpydPKdPd => ?axpy@@YAXNPEBNPEAN@Z
// rewrite: steps => ?steps@@3HA
// expect: error missing-kernel host-abi-name | axpy(float; axpy(double | gfx1100
// expect: error missing-variable host-abi-name | steps | gfx1100
#include "minihip.h"
__device__ int steps;
__global__ void axpy(float a, const float *x, float *y) { *y += a * *x * steps; }
__global__ void axpy(double a, const double *x, double *y) { *y += a * *x; }
