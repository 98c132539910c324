__global__ void marker() {}

__global__ void tile(int *out) {
#ifdef __gfx1103__
  __builtin_trap();
#else
  out[0] += out[32];
#endif
}

__global__ void portable(int *out) { *out = 1; }
