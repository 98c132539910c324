// Both kernels take fewer threads on gfx1030 than one of their launches has. The host has another
// launch of the first, whose size is not constant, in too much code to follow along every path.
#ifdef __gfx1030__
#define MOST 128
#else
#define MOST 256
#endif
#define BOUNDED(name) extern "C" __global__ void __attribute__((amdgpu_flat_work_group_size(1, MOST))) name(int *out) { *out = __LINE__; }
BOUNDED(has_another_launch)
BOUNDED(has_no_other)

extern "C" void constant(int *out) {
  has_another_launch<<<1, 256>>>(out);
  asm volatile(".skip 200000, 0x90");
}

extern "C" void only(int *out) { has_no_other<<<1, 256>>>(out); }

extern "C" void chosen(int *out, int threads) { has_another_launch<<<1, threads>>>(out); }
