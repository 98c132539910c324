// The device pass for sm_75 does not see the second launch. With SOUND, nothing is wrong, though a
// call has the same arguments as a null launch.
template <class T> __global__ void fill(T *out) { *out = 0; }
void configure(int device = 0, dim3 grid = 0, dim3 block = 0, void *list = 0, int first = 0, int last = 0);

void run(float *singles, double *doubles, int count) {
  fill<<<1, 1>>>(singles);
#ifdef SOUND
  configure();
#elif !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
  for (int i = 0; i < count; i++) fill<<<1, 1>>>(doubles + i);
#endif
}
