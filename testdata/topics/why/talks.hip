// `total` reads the hostcall buffer among the implicit arguments, as printf and assert do.
__global__ void total(float *p) {
#ifdef __HIP_DEVICE_COMPILE__
  using Constant = const char __attribute__((address_space(4)));
  Constant *buffer = (Constant *)__builtin_amdgcn_implicitarg_ptr() + 80;
  **(int *const __attribute__((address_space(4))) *)buffer = 1;
#endif
  p[0] += p[1];
}

__global__ void quiet(float *p) { *p = 1; }

void run(float *p, int threads) {
  total<<<1, threads>>>(p);
  quiet<<<1, threads>>>(p);
}
