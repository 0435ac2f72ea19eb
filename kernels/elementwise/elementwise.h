#pragma once

// Operations on each value by itself, for where no fusion took them in. Widths are multiples of 8,
// unless one says otherwise.

#include "kernels/device/kernel.h"
#include "kernels/support/rows.h"

namespace reprise {

/// sum = x + addend, in fp32, as NormArgs forms it.
struct AddArgs {
  RowCount rows;
  Rows<const float> x;
  Rows<const Bf16> addend;
  Rows<float> sum;
};

/// sum = x + values, which are the same for each row.
struct AddConstantArgs {
  RowCount rows;
  Rows<const float> x;
  const float* values = nullptr;
  Rows<float> sum;
};

/// y = x · Φ(x), rounded once. y may be x itself.
struct GeluArgs {
  RowCount rows;
  /// Otherwise Φ is approximated with tanh.
  bool is_exact = false;
  Rows<const Bf16> x;
  Rows<Bf16> y;
};

/// (1 + tanh(u)) / 2 is sigmoid(2u). This gives that 2u for the approximate GELU.
REPRISE_ANYWHERE inline float gelu_logit(float x) {
  return 1.5957691216F * x * (1 + 0.044715F * x * x);
}

/// y = x · function(gate), rounded once, with the bits of a gated product or of gated attention.
struct GateArgs {
  enum class Function : uint8_t { kSigmoid, kSilu };

  RowCount rows;
  Function function = Function::kSigmoid;
  Rows<const Bf16> x;
  Rows<const Bf16> gate;
  Rows<Bf16> y;
};

/// y = x · factor, rounded once. Either both bf16 rows are set or both fp32 ones, of any width.
struct ScaleArgs {
  RowCount rows;
  float factor = 1;
  Rows<const Bf16> x;
  Rows<Bf16> y;
  Rows<const float> x_fp32;
  Rows<float> y_fp32;
};

REPRISE_KERNEL(ScaleArgs, "scale");
REPRISE_KERNEL(AddArgs, "add");
REPRISE_KERNEL(AddConstantArgs, "add_constant");
REPRISE_KERNEL(GeluArgs, "gelu");
REPRISE_KERNEL(GateArgs, "gate");

}  // namespace reprise
