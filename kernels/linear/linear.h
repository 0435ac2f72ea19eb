#pragma once

#include <array>

#include "kernels/device/kernel.h"
#include "kernels/linear/activations.h"
#include "kernels/linear/matrix.h"
#include "kernels/linear/segments.h"
#include "kernels/support/rows.h"

namespace reprise {

/// y = x Wᵀ + bias, with one fp32 accumulator for each output and the columns in ascending order.
/// The device's ActivationTable may have x quantised first.
///
/// A gated matrix gives half as many outputs and takes no bias: gate and up are each rounded to
/// bf16, and y = silu(gate) · up.
struct LinearArgs {
  RowCount rows;
  Rows<const Bf16> x;
  Matrix weight;
  const float* bias = nullptr;
  /// Exactly one of the two, of any width. Only an ungated product may be written as fp32.
  Rows<Bf16> y;
  Rows<float> y_fp32;
  /// Set by `halves_of` alone: y holds the other half of a gated product, and is then replaced.
  enum class Held : uint8_t { kNothing, kGate, kUp } y_holds = Held::kNothing;
  /// Where a GPU keeps x while it is quantised.
  std::byte* workspace = nullptr;
  /// If set, the product is *grouped*: each segment of rows takes the matrix of its group, with the
  /// bits of a plain product. `weight` then gives their shape, and `rows.live` is the table's.
  const SegmentTable* segments = nullptr;
  GroupAddresses groups;

  REPRISE_ANYWHERE bool is_grouped() const { return segments != nullptr; }
};

REPRISE_KERNEL(LinearArgs, "linear");

/// The two products, in order, that stand for one whose matrix has two encodings. The second has a
/// packed matrix.
std::array<LinearArgs, 2> halves_of(const LinearArgs& args);

}  // namespace reprise
