// Launches at and past their kernels' limits, for HIP and CUDA alike. Kernels named `bad…` must be
// reported, and those named `good…` must not. API(x) is the runtime's function of that name.
#define BOUNDED(name) extern "C" __global__ void __attribute__((launch_bounds(256))) name(int *out) { *out = __LINE__; }
BOUNDED(bad_plain)
BOUNDED(bad_in_two_dimensions)
BOUNDED(bad_in_a_loop)
BOUNDED(bad_by_function)
BOUNDED(bad_shared_memory)
BOUNDED(good_at_the_bound)
BOUNDED(good_at_most_the_caller_says)
BOUNDED(good_once_halved)
BOUNDED(good_as_another_function_says)

// Defined elsewhere.
extern "C" {
int limit();
int *next(int *);
void adjust(dim3 *);
}

extern "C" void plain(int *out, int blocks) {
  bad_plain<<<blocks, 512>>>(out);
  good_at_the_bound<<<1024, 256, 1024>>>(out);
  bad_in_two_dimensions<<<blocks, dim3(32, 16)>>>(next(out));
  bad_shared_memory<<<1, 32, 200000>>>(out);
}

extern "C" void in_a_loop(int *out, int count) {
  for (int i = 0; i < count; i++) bad_in_a_loop<<<count, 1024>>>(out + i);
}

extern "C" void by_function(int *out) {
  void *arguments[] = {&out};
  API(LaunchKernel)((const void *)bad_by_function, dim3(1), dim3(384), arguments, 0, 0);
}

extern "C" void clamped(int *out, int most) {
  int threads = 1024;
  if (__builtin_expect(most < threads, 0)) threads = limit();
  good_at_most_the_caller_says<<<1, threads>>>(out);
}

extern "C" void halved(int *out) {
  int threads = 1024;
  while (threads > limit()) threads /= 2;
  good_once_halved<<<1, threads>>>(out);
}

extern "C" void adjusted(int *out) {
  dim3 block(1024);
  adjust(&block);
  good_as_another_function_says<<<1, block>>>(out);
}

__device__ int good_variable[4];
static int host_variable[4];

extern "C" void copy(const int *values) {
  API(MemcpyToSymbol)(good_variable, values, 16);
  API(MemcpyToSymbol)(host_variable, values, 16);
#ifdef LARGE
  asm volatile(".skip 200000, 0x90");
#endif
}
