// Old compilers register these and then leave them out of the device symbol table.
// builds: linux:14 windows:14
// prebuilt: linux:14
// gpus: gfx90a
// expect: error missing-variable | ::hits; ::limit | gfx90a
#include "minihip.h"
namespace { __managed__ int hits; __device__ int limit; }
__global__ void count() { hits += limit; }
int go(int n) { hipMemcpyToSymbol(&limit, &n, sizeof n); return hits; }
