/* Stands in for the HIP and CUDA runtimes.

   As it is, it gives fixtures a statically linked runtime that can be stripped of its names.
   With -DRECORD it is a program that loads a fixture and prints what the constructors register,
   which is the tests' second opinion on the tracer. */
#ifdef RECORD
#include <dlfcn.h>
#include <stdio.h>
#define SEEN(name) puts(name)
int main(int count, char **arguments) {
  if (count == 2 && dlopen(arguments[1], RTLD_LAZY)) return 0;
  fprintf(stderr, "%s\n", dlerror());
  return 1;
}
#else
static const char *volatile latest;
#define SEEN(name) latest = name
int main(void) { return 0; }
#ifdef NO_LIBC
int atexit(void (*function)(void)) { return !function; }
#endif
#endif

#define THIRD(function) void function(void *m, void *h, const char *name) { SEEN(name); }
#define FOURTH(function) void function(void *m, void *h, void *other, const char *name) { SEEN(name); }
#define OPENS(function) void *function(void *wrapper) { static void *module; module = wrapper; return &module; }
#define IGNORED(function) int function(void) { return __LINE__; }

OPENS(__hipRegisterFatBinary)
FOURTH(__hipRegisterFunction)
THIRD(__hipRegisterVar)
FOURTH(__hipRegisterManagedVar)
THIRD(__hipRegisterSurface)
THIRD(__hipRegisterTexture)
IGNORED(__hipUnregisterFatBinary)
IGNORED(__hipPushCallConfiguration)
IGNORED(__hipPopCallConfiguration)
IGNORED(hipLaunchKernel)
IGNORED(hipMemcpyToSymbol)

OPENS(__cudaRegisterFatBinary)
FOURTH(__cudaRegisterFunction)
FOURTH(__cudaRegisterVar)
FOURTH(__cudaRegisterManagedVar)
IGNORED(__cudaRegisterFatBinaryEnd)
IGNORED(__cudaUnregisterFatBinary)
IGNORED(__cudaPushCallConfiguration)
IGNORED(__cudaPopCallConfiguration)
IGNORED(cudaLaunchKernel)
