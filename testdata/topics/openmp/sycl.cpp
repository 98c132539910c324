template <class Name, class Body> [[clang::sycl_kernel_entry_point(Name)]] void submit(Body body) { body(); }
template <class Name, class... Arguments> void sycl_kernel_launch(const char *, Arguments...) {}
void clear(int *out) {
  submit<class Clear>([=] { *out = 0; });
}
