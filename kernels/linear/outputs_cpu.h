#pragma once

// Turns the sums of a product's panel into its outputs. Inline, to take their task's width.

#include <array>

#include "kernels/device/cpu/floats.h"
#include "kernels/linear/int8_math.h"
#include "kernels/linear/linear.h"

namespace reprise::cpu {

class PanelOutputs {
 public:
  PanelOutputs(const Simd& simd, const LinearArgs& args, Activations activations)
      : simd_(simd), args_(args), activations_(activations) {}

  /// `sums` is float[tokens][kPanelRows], for up to kGroupTokens tokens. It is overwritten.
  void store(std::span<float> sums, int32_t first_token, int32_t panel) const {
    if (args_.y_holds != LinearArgs::Held::kNothing) {
      store_second_half(sums, first_token, panel);
    } else if (args_.weight.gated) {
      store_gated(sums, first_token, panel);
    } else {
      store_plain(sums, first_token, panel);
    }
  }

 private:
  static int32_t tokens_in(std::span<float> sums) {
    return static_cast<int32_t>(sums.size() / kPanelRows);
  }

  /// gates ← silu(gates) · ups
  void gate(std::span<float> gates, const float* ups) const {
    if (activations_ == Activations::kInt8) {
      for (size_t i = 0; i < gates.size(); ++i) gates[i] = int8::gated_output(gates[i], ups[i]);
      return;
    }
    apply_sigmoid(simd_, gates, gates.data());
    for (size_t i = 0; i < gates.size(); ++i) gates[i] *= ups[i];
  }

  void store_gated(std::span<float> sums, int32_t first_token, int32_t panel) const {
    constexpr int32_t kHalf = kPanelRows / 2;
    round_off(sums);
    std::array<float, kGroupTokens * kHalf> gates;
    std::array<float, kGroupTokens * kHalf> ups;
    for (int32_t token = 0; token < tokens_in(sums); ++token) {
      std::copy_n(&sums[token * kPanelRows], kHalf, &gates[token * kHalf]);
      std::copy_n(&sums[token * kPanelRows + kHalf], kHalf, &ups[token * kHalf]);
    }
    gate(std::span(gates).first(sums.size() / 2), ups.data());
    const int32_t first = panel * kHalf;
    for (int32_t token = 0; token < tokens_in(sums); ++token) {
      narrow(std::span(gates).subspan(token * kHalf, std::min(kHalf, args_.y.width - first)),
             args_.y[first_token + token] + first);
    }
  }

  void store_plain(std::span<float> sums, int32_t first_token, int32_t panel) const {
    const int32_t first = panel * kPanelRows;
    const int32_t count = std::min(kPanelRows, args_.weight.rows - first);
    for (int32_t token = 0; token < tokens_in(sums); ++token) {
      const std::span values = sums.subspan(token * kPanelRows, count);
      for (int32_t i = 0; args_.bias != nullptr && i < count; ++i)
        values[i] += args_.bias[first + i];
      if (args_.y) {
        narrow(values, args_.y[first_token + token] + first);
      } else {
        std::ranges::copy(values, args_.y_fp32[first_token + token] + first);
      }
    }
  }

  void store_second_half(std::span<float> sums, int32_t first_token, int32_t panel) const {
    const int32_t first = panel * kPanelRows;
    const int32_t count = std::min(kPanelRows, args_.weight.rows - first);
    round_off(sums);
    for (int32_t token = 0; token < tokens_in(sums); ++token) {
      Bf16* y = args_.y[first_token + token] + first;
      std::array<float, kPanelRows> held{};
      widen(y, std::span(held).first(count));
      std::span<float> gates = held;
      std::span<float> ups = sums.subspan(token * kPanelRows, kPanelRows);
      if (args_.y_holds == LinearArgs::Held::kUp) std::swap(gates, ups);
      gate(gates, ups.data());
      narrow(gates.first(count), y);
    }
  }

  const Simd& simd_;
  const LinearArgs& args_;
  Activations activations_;
};

}  // namespace reprise::cpu
