#pragma once

#include <cstdint>

namespace reprise {

/// The most earlier rows that an operation may read of a window plane.
inline constexpr int32_t kMaxWindow = 64;

/// The most that one step may hold. Tables and workspaces are sized from it.
struct StepLimits {
  int32_t rows = 0;
  int32_t runs = 0;
  int32_t chunks = 0;
  int32_t pages = 0;
  /// Segments of short runs, shared or not.
  int32_t splits = 0;
  int32_t seen = 0;
  int32_t targets = 0;
  /// Outputs in one pass of the head.
  int32_t slice = 0;
  /// Query heads for each KV head.
  int32_t query_group = 1;
  /// Pages that are brought from host memory.
  int32_t streamed = 0;
  /// The earlier positions that the table lists for each row.
  int32_t window = 0;
  /// Tokens in a sequence.
  int32_t context = 0;
};

}  // namespace reprise
