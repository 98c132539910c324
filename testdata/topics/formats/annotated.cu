__attribute__((device)) int counter;
extern "C" __attribute__((device, noinline)) void helper() { counter++; }
extern "C" __attribute__((global)) void annotated() { helper(); }
