// The wave width is a template argument and the host pass takes the fallback value.
// builds: linux:14,19,22 windows:14,19,22
// prebuilt: wave=linux:22 wave-lines=debug
// gpus: gfx90a gfx1030
// expect: error missing-kernel template-argument | fold<64> | gfx1030
#include "minihip.h"
#if defined(__gfx1030__)
constexpr int lanes = 32;
#else
constexpr int lanes = 64;
#endif
template <int Lanes> __global__ void fold(int *o) { *o = Lanes; }
void go(int *o) { fold<lanes><<<1, 64>>>(o); }
