// One source instantiates a template kernel, and another launches it.
template <class T> __global__ void fill(T *p);

#ifdef DEFINES
template <class T> __global__ void fill(T *p) { p[threadIdx.x] = 1; }
template __global__ void fill<float>(float *);
#else
void run(float *p, double *q) {
  fill<float><<<1, 32>>>(p);
  fill<double><<<1, 32>>>(q);
}
#endif
