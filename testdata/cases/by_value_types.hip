// Nested, templated, padded, empty and lambda types by value, all sound.
// builds: linux:14,19,22 windows:14,19,22 dwarf4-types rdc arm64 rdc-static-library
// prebuilt: linux:22
// gpus: gfx90a gfx1030
// flags: -g
// expect: clean
#include "minihip.h"
struct empty {};
struct padded { char tag; double value; char end; };
struct alignas(32) wide { float lanes[3]; };
union either { int number; double real; };
enum class mode : char { fast };
typedef struct { short a, b, c; } triple;
namespace outer { struct box { struct lid { char c[5]; } top; int depth; }; struct padded { char only; }; }
template <class T, int N> struct array { T items[N]; using item = T; struct view { T *at; int count; }; };
struct derived : empty { int value; };
__global__ void mixed(empty, padded p, wide w, either e, mode, triple t, int *o) { *o = p.end + w.lanes[0] + e.number + t.c; }
__global__ void nested(outer::box b, outer::box::lid l, outer::padded p, derived d, int *o) { *o = b.depth + l.c[0] + p.only + d.value; }
template <class T> __global__ void generic(T a, typename T::item b, typename T::view v, int *o) { *o = sizeof a + sizeof b + v.count; }
template <class... T> __global__ void pack(T... values) {}
template <class... T> __global__ void pointers(T *...values) {}
template <class F> __global__ void apply(F f, int *o) { *o = f(); }
void go(int *o, empty e, padded p, wide w, either u, triple t, outer::box b, outer::padded q, derived d,
        array<padded, 2> big, array<char, 3> small, array<padded, 2>::view v) {
  mixed<<<1, 1>>>(e, p, w, u, mode::fast, t, o);
  nested<<<1, 1>>>(b, b.top, q, d, o);
  generic<<<1, 1>>>(big, p, v, o);
  generic<<<1, 1>>>(small, 'c', {}, o);
  pack<<<1, 1>>>(p, e, w);
  pointers<<<1, 1>>>(&p, &w);
  apply<<<1, 1>>>([=] __device__ { return p.end + t.a; }, o);
  apply<<<1, 1>>>([] __device__ { return 1; }, o);
  { struct cell { int a[3]; } c{}; pack<<<1, 1>>>(c); }
}
