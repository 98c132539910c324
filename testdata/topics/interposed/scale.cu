// Every source that instantiates this template exports the same handle.
#ifndef OFFSET
#define OFFSET 0
#endif
#ifndef PADDING
#define PADDING 1
#endif
struct job { int *out; int values[PADDING]; };
#ifdef CROWDED
// These move the table and the function that the kernel uses to other addresses.
__device__ int spare[300];
__device__ __attribute__((noinline)) int early(int i) { return spare[i]; }
static __global__ void crowd(int *o) { *o = early(*o); }
void use_crowd(int *o) { crowd<<<1, 1>>>(o); }
#endif
static __device__ int table[8];
template <class T> __global__ void scale(T j) {
#ifdef LONG
  // Too long to be taken for hollow, so that only the front of its cubin is read.
  for (int i = 0; i < j.values[0]; i++) j.out[i] += table[i % 8] / j.out[i + 1];
#endif
  *j.out = table[j.values[0]]++ + OFFSET;
}
extern "C" __attribute__((visibility("default"))) void ENTRY(job j) { scale<<<1, 1>>>(j); }
