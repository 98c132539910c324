// A stand-in for CUDA's runtime. It prints each kernel's handle and the file that registers it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void *module;
void **__cudaRegisterFatBinary(void *wrapper) { return &module; }
void __cudaRegisterFatBinaryEnd(void **module) {}
void __cudaUnregisterFatBinary(void **module) {}
void __cudaRegisterVar(void **module) {}
void __gxx_personality_v0(void) {}

void __cudaRegisterFunction(void **module, void *handle, const char *name) {
  Dl_info file;
  dladdr(name, &file);
  printf("%p %s\n", handle, strrchr(file.dli_fname, '/') + 1);
}

// Only a launch would call these.
void __cudaPushCallConfiguration(void) {}
void __cudaPopCallConfiguration(void) {}
void __cudaGetKernel(void) {}
void __cudaLaunchKernel(void) {}
void __cxa_guard_acquire(void) {}
void __cxa_guard_release(void) {}
void __cxa_guard_abort(void) {}
void _Unwind_Resume(void) {}
