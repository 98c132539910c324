// Clang 19 captures `low` on the host only, where the overload takes it by reference. Clang 22 does not.
__host__ inline float larger(const float &a, const float &b) { return a > b ? a : b; }
__device__ inline float larger(float a, float b) { return a > b ? a : b; }
template <class F> __global__ void run(F body) { body(); }
template <class F> void for_each(int count, F body) { run<<<1, count>>>(body); }

void directly(float *out) {
  constexpr float low = 1;
  auto body = [=] __host__ __device__ { *out = larger(low, *out); };
  run<<<1, 1>>>(body);
}

void through_a_template(float *out, float *other) {
  constexpr float low = 2;
  for_each(1, [=] __host__ __device__ { *other = *out; });
  for_each(2, [=] __host__ __device__ { *out = larger(low, *out); });
}

// The only closure that the debug info has is not the kernel's.
void with_a_helper(float *out, double scale) {
  auto scaled = [=] __device__(float value) { return value * scale; };
  run<<<1, 1>>>([=] __device__ { *out = scaled(*out); });
}

void with_a_host_lambda(float *out, double a, double b) {
  run<<<1, 1>>>([=] __device__ { *out = 0; });
  auto sum = [=] { return a + b; };
  *out = sum();
}
