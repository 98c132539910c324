#define API(name) cuda##name
#include "limits.h"

// Only the first is allowed more shared memory; the second is given another attribute.
BOUNDED(good_opted_in)
BOUNDED(bad_with_another_attribute)

extern "C" void prepare() {
  cudaFuncSetAttribute(good_opted_in, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536);
  cudaFuncSetAttribute(bad_with_another_attribute, cudaFuncAttributePreferredSharedMemoryCarveout, 100);
}

extern "C" void with_more_shared_memory(int *out) {
  good_opted_in<<<1, 32, 65536>>>(out);
  bad_with_another_attribute<<<1, 32, 65536>>>(out);
}
