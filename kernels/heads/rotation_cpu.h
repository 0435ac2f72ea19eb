#pragma once

#include <array>
#include <span>

#include "kernels/attention/attention_shape.h"
#include "kernels/step/step_table.h"
#include "kernels/support/pinned_math.h"

namespace reprise::cpu {

/// RoPE at one position. It is inline to take its task's vector width.
class Rotation {
 public:
  /// `args` has the fields `frequencies`, `pairs` and `rotation_scale`.
  template <typename Args>
  Rotation(const Args& args, int32_t position, RotaryShift shift = {}) : pairs_(args.pairs) {
    for (int32_t i = 0; i < pairs_; ++i) {
      const float angle =
          static_cast<float>(position + shift.of_frequency(i)) * args.frequencies[i];
      const auto [sine, cosine] = pinned::sin_cos(angle);
      cosines_[i] = cosine * args.rotation_scale;
      sines_[i] = sine * args.rotation_scale;
    }
  }

  void turn(std::span<float> head) const {
    for (int32_t i = 0; i < pairs_; ++i) {
      const float first = head[i];
      const float second = head[i + pairs_];
      head[i] = first * cosines_[i] - second * sines_[i];
      head[i + pairs_] = second * cosines_[i] + first * sines_[i];
    }
  }

 private:
  int32_t pairs_;
  std::array<float, kMaxHeadSize / 2> cosines_{};
  std::array<float, kMaxHeadSize / 2> sines_{};
};

}  // namespace reprise::cpu
