// No #ifdef. Two local types of one name in a function template: the MSVC host
// registers both handles under the first kernel's name, so the wrong kernel runs.
// builds: windows:19,22
// prebuilt: windows:22
// gpus: gfx90a
// expect: error name-collision | width< | gfx90a
#include "minihip.h"
template <class T> __global__ void width(int *o) { *o = sizeof(T); }
template <class T> void go(int *o) {
  { struct cell { T a; };    width<cell><<<1, 1>>>(o); }
  { struct cell { T a[2]; }; width<cell><<<1, 1>>>(o); }
}
template void go<int>(int *);
