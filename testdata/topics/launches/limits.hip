#define launch_bounds(threads) amdgpu_flat_work_group_size(1, threads)
#define API(name) hip##name
#include "limits.h"
