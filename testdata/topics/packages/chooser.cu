// A source without kernels, as is the one that picks a module for the GPU.
int choose(int major) { return major >= 9; }
