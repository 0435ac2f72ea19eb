#include "kernels/device/cpu/floats.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace reprise::cpu {

void widen(const Bf16* from, std::span<float> to) {
  for (size_t i = 0; i < to.size(); ++i) to[i] = to_float(from[i]);
}

void narrow(std::span<const float> from, Bf16* to) {
  for (size_t i = 0; i < from.size(); ++i) to[i].bits = to_bf16(from[i]).bits;
}

void round_off(std::span<float> values) {
  for (float& value : values) value = to_float(to_bf16(value));
}

float sum_of_squares(std::span<const float> values) {
  std::array<float, 8> sums{};
  for (size_t first = 0; first < values.size(); first += sums.size()) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += values[first + i] * values[first + i];
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

void normalise(std::span<float> values, const float* weight, float offset, float epsilon) {
  const float mean = sum_of_squares(values) / static_cast<float>(values.size());
  const float scale = 1 / std::sqrt(mean + epsilon);
  for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] * scale * (offset + weight[i]);
}

void apply_sigmoid(const Simd& simd, std::span<float> values, const float* gates) {
  std::array<float, 256> powers;
  for (size_t first = 0; first < values.size(); first += powers.size()) {
    const size_t count = std::min(powers.size(), values.size() - first);
    for (size_t i = 0; i < count; ++i) powers[i] = -gates[first + i];
    simd.exponentiate(powers.data(), static_cast<int32_t>(count));
    for (size_t i = 0; i < count; ++i) values[first + i] /= 1 + powers[i];
  }
}

}  // namespace reprise::cpu
