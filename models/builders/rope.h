#pragma once

#include <vector>

#include "runtime/support/json_fields.h"

namespace reprise {

struct Rope {
  /// Radians for each position, one for each rotated pair.
  std::vector<float> frequencies;
  /// Multiplies each sine and cosine.
  float scale = 1;
  /// The longest sequence, with any stretch that the scaling gives.
  int32_t max_positions = 0;
};

/// Reads `rope_parameters`, or the older `rope_theta` and `rope_scaling`. `rotated_share` is the
/// default of `partial_rotary_factor`; an architecture without one rotates whole heads.
Rope read_rope(const JsonFields& config, int32_t head_size, std::optional<double> rotated_share);

}  // namespace reprise
