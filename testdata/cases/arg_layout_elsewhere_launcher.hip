#include "minihip.h"
namespace queue {
template <class T, unsigned N> struct job { const char *label; T *out[N]; };
}
__global__ void work(queue::job<const unsigned long long, 2> j, int *o);
void go(queue::job<const unsigned long long, 2> j, int *o) { work<<<1, 1>>>(j, o); }
