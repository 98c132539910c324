// LTO IR cannot be read, so it must not pass.
// builds: nvcc-lto
// prebuilt: nvcc-lto
// expect: unchecked
__global__ void plain(int *o) { *o = 1; }
