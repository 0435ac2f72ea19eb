// Preloaded, it stands for a C library whose sine differs in the last bit, for large angles only.

#include <cmath>

extern "C" __attribute__((visibility("default"))) void sincosf(float angle, float* sine,
                                                               float* cosine) noexcept {
  double exact_sine = 0;
  double exact_cosine = 0;
  sincos(angle, &exact_sine, &exact_cosine);
  *cosine = static_cast<float>(exact_cosine);
  *sine = static_cast<float>(exact_sine);
  if (angle > 1000) *sine = std::nextafter(*sine, 2.0F);
}
