#pragma once

#include <cstdint>

#include "kernels/support/bf16.h"

namespace reprise {

/// Brings rows of a table that stays with the host, perhaps on its disk. Both arrays are in memory
/// that the host and the device can reach.
class TableReader {
 public:
  virtual ~TableReader() = default;

  /// Decodes the rows that `wanted` lists into `values`, one after another.
  virtual void read() noexcept = 0;

  int32_t table_rows = 0;
  int32_t columns = 0;
  /// The most rows in one reading.
  int32_t capacity = 0;
  /// Their number, and then the rows.
  int32_t* wanted = nullptr;
  Bf16* values = nullptr;
};

}  // namespace reprise
