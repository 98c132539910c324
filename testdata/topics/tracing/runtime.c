// A stand-in for a static CUDA runtime, with the habits by which a stripped one is known: each
// function first fetches the runtime's state, the public ones hand their own names to a profiler,
// and all go on to branch on what cannot be known.
struct state {
  int (*hook)(const char *, const void *);
  int busy;
};
extern struct state *runtime_state(void) __attribute__((visibility("default")));

static __attribute__((noinline)) struct state *state(void) { return runtime_state(); }

#define FUNCTION(name, label)                     \
  long name(const void *first) {                  \
    struct state *own = state();                  \
    while (own->busy) own->hook(0, first);        \
    return own->hook(label, first) + __LINE__;    \
  }
#define INTERNAL(name) FUNCTION(name, 0)
#define PUBLIC(name) FUNCTION(name, #name)

INTERNAL(__cudaRegisterFatBinary)
INTERNAL(__cudaRegisterFatBinaryEnd)
INTERNAL(__cudaUnregisterFatBinary)
INTERNAL(__cudaRegisterFunction)
INTERNAL(__cudaRegisterVar)
INTERNAL(__cudaInitModule)
INTERNAL(__cudaPushCallConfiguration)
INTERNAL(__cudaPopCallConfiguration)
INTERNAL(__cudaGetKernel)
INTERNAL(__cudaLaunchKernel)
PUBLIC(cudaLaunchKernel)
PUBLIC(cudaMemcpyToSymbol)
PUBLIC(cudaFuncSetAttribute)
