#pragma once

// What the planner and the emitter agree on.

#include "ir/dialect.h"
#include "kernels/support/rows.h"

namespace reprise {

/// The bytes that one row of a value takes in its arena. Rows start on cache lines.
inline int64_t pitch_of(ir::RowsType type) {
  return round_up<int64_t>(type.getWidth() * type.getElementBytes(), 128);
}

}  // namespace reprise
