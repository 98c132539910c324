// A parameter type is chosen per GPU.
// builds: linux:14,19,22 windows:14,19,22
// prebuilt: linux:22
// gpus: gfx90a gfx1030
// expect: error missing-kernel parameter-type | widen(tiny_b | gfx90a
#include "minihip.h"
struct tiny_a { char bits; };
struct tiny_b { char bits; };
#ifdef __gfx90a__
using tiny = tiny_a;
#else
using tiny = tiny_b;
#endif
__global__ void widen(const tiny *in, int *o) { *o = in->bits; }
