// Names that the two C++ ABIs write very differently. No host symbol may be taken for another kernel's.
// builds: windows:14,19,22 linux:22
// prebuilt: windows:22
// gpus: gfx90a
// needs: symbols
// expect: clean
#include "minihip.h"
template <class F> __global__ void apply(F f) {}
template <auto V> __global__ void value() {}
template <class T> __global__ void type() {}
template <class... T> __global__ void pack(int, T... values) {}
template <class... T> __global__ void pointers(const T *...values) {}
template <template <class> class T> __global__ void shape() {}
template <class T> struct box {
  using item = T;
  struct lid {};
  box() { apply<<<1, 1>>>([] __device__ {}); }
  void operator()(int) const { apply<<<1, 1>>>([] __device__(T) {}); }
  bool operator<(int) { apply<<<1, 1>>>([] __device__ {}); return true; }
};
template <class T> __global__ void dependent(typename box<T>::item, T, decltype(T() + 1), const T *__restrict) {}
enum class mode : char { slow, fast };
struct record { int field; };
struct __attribute__((abi_tag("v2"))) tagged {};
__device__ int counter;
__device__ void callee(int) {}
namespace space { __device__ int grid[2][3]; namespace { struct secret {}; __global__ void hide(secret, secret *) {} } }
template <class T> T *generic(typename box<T>::item) { apply<<<1, 1>>>([] __device__(auto) {}); return nullptr; }
extern "C" void plain() { apply<<<1, 1>>>([] __device__ {}); }
void go() {
  value<'a'><<<1, 1>>>(); value<mode::fast><<<1, 1>>>(); value<-5L><<<1, 1>>>(); value<~0ull><<<1, 1>>>();
  value<~0u><<<1, 1>>>(); value<&counter><<<1, 1>>>(); value<callee><<<1, 1>>>(); value<nullptr><<<1, 1>>>();
  value<&record::field><<<1, 1>>>(); value<(unsigned char)200><<<1, 1>>>(); value<(char)-3><<<1, 1>>>();
  type<int[3][4]><<<1, 1>>>(); type<const int (*)[3]><<<1, 1>>>(); type<int record::*><<<1, 1>>>();
  type<const int[2]><<<1, 1>>>(); type<void (record::*)(int) const><<<1, 1>>>(); type<void(int, ...) noexcept><<<1, 1>>>();
  type<const volatile int *const &><<<1, 1>>>(); type<int &&><<<1, 1>>>(); type<decltype(nullptr)><<<1, 1>>>();
  type<tagged><<<1, 1>>>(); type<_Complex float><<<1, 1>>>(); type<__attribute__((address_space(3))) int *><<<1, 1>>>();
  type<float __attribute__((vector_size(16)))><<<1, 1>>>(); type<box<long double>::lid><<<1, 1>>>();
  type<int *(*(*)(int))(char)><<<1, 1>>>(); type<void (*)(int *const, const int)><<<1, 1>>>(); type<wchar_t><<<1, 1>>>();
  pack<<<1, 1>>>(1); pack<<<1, 1>>>(1, 2.f, (char *)0); pointers<<<1, 1>>>((int *)0, (float *)0); shape<box><<<1, 1>>>();
  dependent<char><<<1, 1>>>(1, 1, 1, 0); apply<const int><<<1, 1>>>(1); apply<int[2]><<<1, 1>>>(0); apply<void(int)><<<1, 1>>>(0);
  space::hide<<<1, 1>>>({}, 0); box<int>()(1); (void)(box<int>() < 1); generic<int>(1);
  [&](int) { apply<<<1, 1>>>([] __device__(int, char) {}); }(1);
}
