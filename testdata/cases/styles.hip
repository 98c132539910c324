// Every kind of registration and one fault, built in each style that styles.toml lists.
// builds: [hip]
// prebuilt: O0 large-model crel no-section-headers static-runtime compressed-v2 compressed-v3 code-object-v3
// prebuilt: rdc rdc-new-driver rdc-new-driver-clang19 arm64 windows windows-delay-load
// registers: 5 4
// gpus: gfx90a gfx1030
// expect: error missing-kernel template-argument | fold<64> | gfx1030
#include "minihip.h"
#ifdef __gfx1030__
constexpr int lanes = 32;
#else
constexpr int lanes = 64;
#endif
__device__ int counter;
__constant__ float table[48];
__managed__ long long total = 3;
namespace geo { __device__ double origin[3]; }
extern "C" __global__ void plain(int *o) { *o = counter + table[*o] + total + geo::origin[1]; }
static __global__ void local(int *o) { *o = 1; }
template <int Lanes> __global__ void fold(int *o) { o[*o] = o[Lanes] * o[1]; }
template <class F> __global__ void apply(F f, int *o) { *o = f(); }
void go(int *o) {
  local<<<1, 1>>>(o);
  fold<lanes><<<1, 1>>>(o);
  apply<<<1, 1>>>([] __device__ { return 1; }, o);
  apply<<<1, 1>>>([] __device__ { return 2; }, o);
}
