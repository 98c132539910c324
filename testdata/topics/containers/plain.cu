__device__ int total;
__global__ void add(int *in) { total += *in; }
