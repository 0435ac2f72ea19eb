// Preloaded as libcuda.so.1, it stands for a GPU that cannot be used.

// NOLINTNEXTLINE(readability-identifier-naming): the driver's name for it.
extern "C" __attribute__((visibility("default"))) int cuDriverGetVersion(int* version) {
  *version = 11000;
  return 0;
}
