#include "job.h"
__global__ void work(queue::job j, int *o) { *o = j.first; }
void go(queue::job j, int *o) { work<<<1, 1>>>(j, o); }
