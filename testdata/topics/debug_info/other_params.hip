// Another type of that name, in C, in C++, and beside a kernel of its own.
struct params { char name[100]; };
struct params kept;
#ifdef __HIP__
__global__ void other(params p, char *o) { *o = p.name[0]; }
void go(char *o) { other<<<1, 1>>>(kept, o); }
#endif
