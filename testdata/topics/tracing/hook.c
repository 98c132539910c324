// As the hook of a linked-in ThreadSanitizer does, this waits for something that has not started.
static volatile int started;

void __tsan_func_entry(void *caller) {
  while (!started) continue;
}
