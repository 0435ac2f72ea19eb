#pragma once

#include <cstdint>

namespace reprise {

/// bf16 weights, one row for each output, in a layout that only their device knows.
struct Matrix {
  void* data = nullptr;
  int32_t rows = 0;
  /// A multiple of 8.
  int32_t columns = 0;
  /// The first half of the rows gates the second. Each half is a multiple of 8 rows.
  bool gated = false;
};

}  // namespace reprise
