// Every kind of name. With separate compilation nvlink drops `unused`, which is no fault.
// builds: [cuda]
// prebuilt: cuda=nvcc nvcc-rdc nvcc-stand-in nvcc-lz4 clang-cuda-windows
// gpus: sm_80 sm_90a compute_90
// expect: clean
__device__ int counter;
__constant__ float table[48];
__managed__ long long total = 3;
static __device__ int pair[2];
namespace geo { __device__ double origin[3]; }
namespace { __device__ int limit; __global__ void hidden(int *o) { *o = limit++; } }
struct span { float *data; int size; char tag; };
extern "C" __global__ void plain(int *o) { *o = counter + table[*o] + total + geo::origin[1] + pair[*o]++; }
static __global__ void local(span s, char c) { *s.data = s.size + c; }
__global__ void unused(int *o) { *o = 2; }
template <class F> __global__ void apply(F f, int *o) { *o = f(); }
void go(int *o, span s) {
  plain<<<1, 1>>>(o);
  hidden<<<1, 1>>>(o);
  local<<<1, 1>>>(s, 'c');
  apply<<<1, 1>>>([] __device__ { return 1; }, o);
}
