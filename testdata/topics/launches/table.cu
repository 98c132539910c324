// A table of tunings, from which the host picks at run time. Built with -DFEW it is no table.
template <int KIB> __global__ void tile(int *out) { *out = KIB; }

template <int... KIB> void launch(int *out, int wanted) {
  ((wanted == KIB ? tile<KIB><<<1, 64, KIB * 1024>>>(out) : void()), ...);
}

#ifdef FEW
void run(int *out, int wanted) { launch<1, 2, 64>(out, wanted); }
#else
void run(int *out, int wanted) { launch<1, 2, 4, 64>(out, wanted); }
#endif
