#pragma once

// Short runs of values, as the operations share them. They are inline to take their task's width.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

#include "kernels/device/cpu/simd.h"
#include "kernels/support/bf16.h"

namespace reprise::cpu {

inline void widen(const Bf16* from, std::span<float> to) {
  for (size_t i = 0; i < to.size(); ++i) to[i] = to_float(from[i]);
}

inline void narrow(std::span<const float> from, Bf16* to) {
  for (size_t i = 0; i < from.size(); ++i) to[i].bits = to_bf16(from[i]).bits;
}

/// Rounds to bf16 in place.
inline void round_off(std::span<float> values) {
  for (float& value : values) value = to_float(to_bf16(value));
}

/// The count is a multiple of 8.
inline float sum_of_squares(std::span<const float> values) {
  std::array<float, 8> sums{};
  for (size_t first = 0; first < values.size(); first += sums.size()) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += values[first + i] * values[first + i];
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

/// values ← values / sqrt(mean(values²) + epsilon) · (offset + weight)
inline void normalise(std::span<float> values, const float* weight, float offset, float epsilon) {
  const float mean = sum_of_squares(values) / static_cast<float>(values.size());
  const float scale = 1 / std::sqrt(mean + epsilon);
  for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] * scale * (offset + weight[i]);
}

/// values ← values · sigmoid(gates), for a multiple of kLanes. `gates` may be `values`: SiLU.
inline void apply_sigmoid(const Simd& simd, std::span<float> values, const float* gates) {
  std::array<float, 256> powers;
  for (size_t first = 0; first < values.size(); first += powers.size()) {
    const size_t count = std::min(powers.size(), values.size() - first);
    for (size_t i = 0; i < count; ++i) powers[i] = -gates[first + i];
    simd.exponentiate(powers.data(), static_cast<int32_t>(count));
    for (size_t i = 0; i < count; ++i) values[first + i] /= 1 + powers[i];
  }
}

}  // namespace reprise::cpu
