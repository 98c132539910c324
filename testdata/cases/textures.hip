// Textures and surfaces are registered by calls of their own.
// builds: linux:19,22 windows:22 static-runtime rdc-new-driver windows-rdc-new-driver-clang19 arm64
// prebuilt: linux:22
// gpus: gfx90a
// registers: 1 2
// expect: clean
#include "minihip.h"
template <class T, int Dimensions, int Mode> struct __attribute__((device_builtin_texture_type)) texture { int words[4]; };
template <class T, int Dimensions> struct __attribute__((device_builtin_surface_type)) surface { int words[4]; };
texture<float, 2, 0> image;
surface<void, 2> canvas;
__global__ void draw(const void **o) { o[0] = &image; o[1] = &canvas; }
