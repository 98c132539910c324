// 16 bytes on the host and 8 on the device. It has members enough for dwz to move it.
namespace queue {
struct job {
#if !defined(__HIP_DEVICE_COMPILE__)
  const char *label;
#endif
  short first, second, third, fourth;
};
}
