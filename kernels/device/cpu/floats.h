#pragma once

// Short runs of values, as the operations share them.

#include <span>

#include "kernels/device/cpu/simd.h"
#include "kernels/support/bf16.h"

namespace reprise::cpu {

void widen(const Bf16* from, std::span<float> to);
void narrow(std::span<const float> from, Bf16* to);
/// Rounds to bf16 in place.
void round_off(std::span<float> values);

/// The count is a multiple of 8.
float sum_of_squares(std::span<const float> values);

/// values ← values / sqrt(mean(values²) + epsilon) · (offset + weight)
void normalise(std::span<float> values, const float* weight, float offset, float epsilon);

/// values ← values · sigmoid(gates), for a multiple of kLanes. `gates` may be `values`: SiLU.
void apply_sigmoid(const Simd& simd, std::span<float> values, const float* gates);

}  // namespace reprise::cpu
