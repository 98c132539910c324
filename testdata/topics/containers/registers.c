// The call that nvcc's host code makes.
void **__cudaRegisterFatBinary(void *);
extern char wrapper[];
__attribute__((constructor)) static void start(void) { __cudaRegisterFatBinary(wrapper); }
