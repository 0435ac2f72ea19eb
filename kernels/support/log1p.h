#pragma once

#include <bit>
#include <cmath>

#include "kernels/support/bf16.h"

namespace reprise {

/// log(1 + x), for x above -1. glibc 2.41 changed the last bit of its own, and the released bits
/// are those of the older method. So the host computes that here, in its order and with its
/// constants.
REPRISE_ANYWHERE inline float log_of_one_plus(float x) {
#ifdef __CUDA_ARCH__
  return log1pf(x);
#else
  constexpr float kLn2High = 6.9313812256e-01F;
  constexpr float kLn2Low = 9.0580006145e-06F;
  constexpr float kSeries[] = {1.4798198640e-01F, 1.5313838422e-01F, 1.8183572590e-01F,
                               2.2222198546e-01F, 2.8571429849e-01F, 4.0000000596e-01F,
                               6.6666668653e-01F};
  constexpr int32_t kFractionBits = 23;
  constexpr int32_t kOne = 1 << kFractionBits;
  constexpr int32_t kFractionOfRootOfTwo = 0x3504F7;
  if (!std::isfinite(x) || std::abs(x) < 0x1p-54F) return x;
  if (std::abs(x) < 0x1p-29F) return x - x * x * 0.5F;

  // 1 + x = 2^power · (1 + rest), with 1 + rest between √½ and √2. `lost` makes up for that sum.
  float rest = x;
  int32_t power = 0;
  float lost = 0;
  bool is_near_a_power = false;
  if (x >= std::bit_cast<float>(0x3ED413D7U) || x < std::bit_cast<float>(0xBE95F61FU)) {
    const float sum = x < 0x1p53F ? 1 + x : x;
    if (x < 0x1p53F) lost = (sum >= 2 ? 1 - (sum - x) : x - (sum - 1)) / sum;
    const auto bits = std::bit_cast<int32_t>(sum);
    const int32_t fraction = bits % kOne;
    const int32_t halved = fraction >= kFractionOfRootOfTwo ? 1 : 0;
    power = bits / kOne - 127 + halved;
    rest = std::bit_cast<float>(bits - power * kOne) - 1;
    is_near_a_power = halved == 1 ? kOne - fraction < 4 : fraction == 0;
  }
  const float high = static_cast<float>(power) * kLn2High;
  const float low = static_cast<float>(power) * kLn2Low + lost;
  const float half_square = 0.5F * rest * rest;
  if (is_near_a_power) {
    const float beyond = half_square * (1 - 2.0F / 3 * rest);
    return power == 0 ? rest - beyond : high - ((beyond - low) - rest);
  }
  const float ratio = rest / (2 + rest);
  float series = 0;
  for (const float term : kSeries) series = ratio * ratio * (term + series);
  const float correction = ratio * (half_square + series);
  return power == 0 ? rest - (half_square - correction)
                    : high - ((half_square - (correction + low)) - rest);
#endif
}

}  // namespace reprise
