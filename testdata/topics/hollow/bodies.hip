// Each kernel's name starts with what its body is, on every target.
#define OUT_OF_LINE __device__ __attribute__((noinline))

// These stand in for the device library's: like them, they write to the hostcall buffer.
__device__ inline void print(int message) {
  auto hidden = (int *const __attribute__((address_space(4))) *)__builtin_amdgcn_implicitarg_ptr();
  volatile int *buffer = hidden[10];
  while (buffer[0]) {}
  buffer[1] = message;
}
#ifndef NO_ASSERTION
extern "C" OUT_OF_LINE void __assert_fail(int line) {
  print(line);
  __builtin_trap();
}
#endif
OUT_OF_LINE void give_up() { __builtin_trap(); }
OUT_OF_LINE void store(int *out) { *out = 1; }

extern "C" {
__global__ void Returns_at_once(int *) {}
__global__ void Unreachable_by_its_own_word(int *) { __builtin_unreachable(); }
__global__ void Prints_in_one_thread(int *) {
  if (__builtin_amdgcn_workitem_id_x() == 0) print(7);
}
__global__ void Traps_at_once(int *) { __builtin_trap(); }
__global__ void Traps_after_a_store(int *out) {
  if (__builtin_amdgcn_workitem_id_x() == 0) *out = 1;
  __builtin_trap();
}
__global__ void Traps_in_a_call(int *) { give_up(); }
__global__ void Traps_after_printing(int *) {
  print(7);
  __builtin_trap();
}
__global__ void Works_unless_it_prints_and_traps(int *out) {
  if (*out) print(7), __builtin_trap();
  *out = 1;
}
#ifndef NO_ASSERTION
__global__ void FailsAssertion_at_once(int *) { __assert_fail(__LINE__); }
#endif
__global__ void Works_with_one_store(int *out) { *out = 0; }
__global__ void Works_in_a_call(int *out) { store(out); }
__global__ void Works_by_printing_data(int *in) { print(*in); }
__global__ void Works_behind_guards(int *out) {
  if (out[__builtin_amdgcn_workitem_id_x()]) __builtin_trap();
  *out = 1;
}
}
