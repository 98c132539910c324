// The host code never uses the type, so this unit's debug info leaves it out.
struct params { float *out; int n; };
__global__ void work(params p) { *p.out = p.n; }
