#pragma once

#include <string>

#include "runtime/program/program.h"

namespace reprise {

/// The images that a vision tower takes.
struct TowerShape {
  /// A token stands for a square of this many pixels a side.
  int32_t token_side = 0;
  /// An image is resized to lie between these.
  int32_t least_pixels = 0;
  int32_t most_pixels = 0;

  /// With the bounds lowered to that many tokens, unless it is 0.
  TowerShape limited_to(int32_t tokens) const;
  /// No image has more once it is resized.
  int32_t most_tokens() const;
};

/// Refuses a tower that does not cut its image into patches once, or whose matrices are packed.
TowerShape tower_shape_of(const Program& tower);

/// Equal for towers that compute the same from the same weights.
std::string tower_identity_of(const Program& tower);

/// The width of the rows that a model's trunk looks up for tokens. Refuses if there are several.
int32_t embedding_width_of(const Program& model);

}  // namespace reprise
