// Each kernel's name starts with what its body is, on every target. "Sound" is any that is not hollow.
#include <cassert>
#include <cstdio>

__device__ __noinline__ void give_up(int line) {
  printf("no code at line %d\n", line);
  __trap();
}
__device__ __noinline__ void store(int *out) { *out = 1; }

extern "C" {
__global__ void Returns_at_once(int *) {}
__global__ void Sound_as_it_checks_its_argument(int count) { assert(count > 0); }
__global__ void Prints_in_one_thread(int *) {
  if (threadIdx.x == 0) printf("needs a newer GPU\n");
}
__global__ void Traps_at_once(int *) { __trap(); }
__global__ void Traps_after_a_store(int *out) {
  if (threadIdx.x == 0) *out = 1;
  __trap();
}
__global__ void Traps_in_a_call(int *) { give_up(__LINE__); }
__global__ void FailsAssertion_at_once(int *) { assert(false); }
__global__ void FailsAssertion_after_printing(int *) {
  printf("wrong GPU\n");
  assert(false);
}
__global__ void Works_with_one_store(int *out) { *out = 0; }
__global__ void Works_in_a_call(int *out) { store(out); }
__global__ void Works_by_printing_data(int *in) { printf("%d\n", *in); }
__global__ void Works_behind_guards(int *out) {
  assert(out);
  if (*out) __trap();
  *out = 1;
}
}
