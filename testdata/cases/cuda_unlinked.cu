// Compiled for a device link that never came.
// builds: nvcc-no-device-link
// gpus: sm_80
// expect: error unlinked-device-code | |
__global__ void plain(int *o) { *o = 1; }
