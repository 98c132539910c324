// One of each kind of entry that clang puts into OpenMP's table.
#pragma omp requires unified_address

#pragma omp declare target
float weights[8];
#pragma omp end declare target

int samples[100];
#pragma omp declare target link(samples)

#if __clang_major__ > 14
int callback(int value) { return value; }
#pragma omp declare target to(callback) indirect
#endif

namespace filter {
void scale(float *values) {
#pragma omp target map(values[0:8], samples)
  for (int index = 0; index < 8; index++) values[index] *= weights[index] + samples[index];
}
} // namespace filter
