// Both names resolve, but each handle is registered under the other's. Only the host's symbols can tell.
// builds: linux:22 windows:22 build-id
// prebuilt: linux:22
// gpus: gfx90a
// needs: symbols
// rewrite: _Z4growPi => _Z6shrinkPi
// rewrite: _Z6shrinkPi => _Z4growPi
// expect: error handle-mismatch | grow(; shrink( | gfx90a
#include "minihip.h"
__global__ void grow(int *o) { *o += 1; }
__global__ void shrink(int *o) { *o -= 1; }
