#pragma once

#include <span>

#include "runtime/operations/operation_view.h"
#include "runtime/state/geometry.h"

namespace reprise {

/// Checks every operation in the order of execution, and returns the geometry that follows, but for
/// its `max_positions`. It has no code for any one kind of operation.
Geometry verify_computation(const Computation& computation, std::span<const WeightShape> weights,
                            int32_t vocabulary);

/// The same for a vision tower. Returns the width of its embeddings.
int32_t verify_tower(const Computation& computation, std::span<const WeightShape> weights);

}  // namespace reprise
