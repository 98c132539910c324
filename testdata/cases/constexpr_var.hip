// The host registers the constant; the device folds it away or keeps a local copy under another name.
// builds: linux:14,19,22 windows:14,19,22 static-runtime bfd-ibt gold mold
// prebuilt: linux:22
// gpus: gfx90a
// expect: warning missing-variable | coeff | gfx90a
#include "minihip.h"
constexpr __device__ int coeff[2] = {3, 4};
__global__ void k(int *o) { *o = coeff[*o]; }
const void *where() { return coeff; }
