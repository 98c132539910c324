// Two kernels and two variables. After the variables, GCC pops their stack arguments into the
// argument registers of __cudaRegisterFatBinaryEnd.
__device__ int first, second;
__global__ void fill(int *out) { *out = first; }
__global__ void add(int *out) { *out += second; }
