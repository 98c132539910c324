// Clang 23 registers this variable once for each source that it instruments.
extern "C" {
__device__ long __llvm_profile_raw_version;
}
