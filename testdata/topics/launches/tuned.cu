// Kernels whose limits differ between targets.
#if __CUDA_ARCH__ >= 900
#define THREADS 512
#else
#define THREADS 128
#endif
extern "C" __global__ void __launch_bounds__(THREADS) chosen_at_run_time(int *out) { *out = 1; }
extern "C" __global__ void __launch_bounds__(THREADS) only_for_the_newer(int *out) { *out = 2; }

extern "C" __global__ void hungry(volatile int *data) {
  int kept[80], sum = 0;
#pragma unroll
  for (int i = 0; i < 80; i++) kept[i] = data[i];
#pragma unroll
  for (int i = 79; i >= 0; i--) sum += kept[i] * data[i];
  *data = sum;
}

void before();
void after();

extern "C" void run(int *out, int capability) {
  if (capability >= 90) {
    chosen_at_run_time<<<1, 512>>>(out);
    after();
  } else {
    before();
    chosen_at_run_time<<<1, 128>>>(out);
  }
  only_for_the_newer<<<1, 512>>>(out);
  hungry<<<1, 1024>>>(out);
}
