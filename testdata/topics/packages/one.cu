// One kernel under any name, for lists of targets to be compared.
__global__ void NAME(int *out) { *out = 1; }
