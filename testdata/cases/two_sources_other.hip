#include "minihip.h"
template <class T> __global__ void fill(T *o) { *o = 1; }
namespace { struct job { int *out; int value; }; __global__ void work(job j) { *j.out = j.value; } }
static __global__ void local(int *o) { *o = 2; }
void other(int *o) { job j{o, 2}; fill<<<1, 1>>>(o); local<<<1, 1>>>(o); work<<<1, 1>>>(j); }
