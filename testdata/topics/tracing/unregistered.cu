// Device code that defines a name, in a module that registers none.
#if __CUDA_ARCH__ == 750
extern "C" __global__ void by_name_only(int *out) { *out = 1; }
#endif
