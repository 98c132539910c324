// Two sources share a template kernel and have private names in common.
// builds: nvcc nvcc-O0 nvcc-rdc* nvcc-static-cudart
// gpus: sm_80 compute_80
// with: cuda_two_sources_other.cu
// expect: clean
template <class T> __global__ void fill(T *o) { *o = 1; }
namespace { struct job { int *out; }; __global__ void work(job j) { *j.out = 1; } }
static __global__ void local(int *o) { *o = 1; }
void one(int *o) { fill<<<1, 1>>>(o); local<<<1, 1>>>(o); work<<<1, 1>>>(job{o}); }
