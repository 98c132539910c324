// It keeps too much in registers for a full block, and the host computes the block's size.
__global__ void mix(float *p, int rounds) {
  constexpr int count = 72;
  float kept[count];
#pragma unroll
  for (int i = 0; i < count; i++) kept[i] = p[threadIdx.x + 64 * i];
#pragma unroll 1
  for (int round = 0; round < rounds; round++) {
#pragma unroll
    for (int i = 0; i < count; i++) kept[i] *= kept[(i + 7) % count];
  }
#pragma unroll
  for (int i = 0; i < count; i++) p[threadIdx.x + 64 * i] = kept[i];
}

void run(float *p, int threads) { mix<<<1, threads>>>(p, threads); }
