#pragma once

#include <cstdint>

#include "kernels/codecs/interleave.h"
#include "kernels/codecs/weight_encoding.h"

namespace reprise {

/// Weights, one row for each output, in a layout that only their device knows. A packed weight
/// stands for its value rounded to bf16.
struct Matrix {
  void* data = nullptr;
  int32_t rows = 0;
  /// A multiple of 8, and whole blocks.
  int32_t columns = 0;
  /// The first half of the rows gates the second. Each half is a multiple of 8 rows.
  bool gated = false;
  WeightEncoding encoding = WeightEncoding::kBf16;
  /// Packed rows may be given to `store_rows` in a file's order, in runs of a multiple of 128
  /// columns, because a run may be only half of a block.
  Interleave given_columns;
  /// Set if the halves of a gated matrix differ in encoding. Each is then a matrix of its own.
  void* up_data = nullptr;
  WeightEncoding up_encoding = WeightEncoding::kBf16;

  REPRISE_ANYWHERE bool is_packed() const { return encoding != WeightEncoding::kBf16; }
  bool has_two_encodings() const { return up_data != nullptr; }
  Matrix gate_half() const { return {data, rows / 2, columns, false, encoding}; }
  Matrix up_half() const { return {up_data, rows / 2, columns, false, up_encoding}; }
};

}  // namespace reprise
