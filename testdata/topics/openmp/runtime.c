// Stands in for OpenMP's device runtime, so that the images link and hold none of its code.
#pragma omp begin declare target
int __kmpc_target_init(void *kernel, void *launch) { return -1; }
void __kmpc_target_deinit(void) {}
int __kmpc_get_hardware_thread_id_in_block(void) { return 0; }
#pragma omp end declare target
