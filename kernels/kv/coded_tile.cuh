#pragma once

// Operands of mma, decoded in registers from a plane in shared memory.

#include "kernels/kv/halves.cuh"

namespace reprise::cuda {

/// Reads like a Tile of fp16 that starts at a corner of the plane. The corner's column is a power
/// of two's multiple, and the tile is no wider than that power.
template <typename Codec>
class CodedTile {
 public:
  /// The plane's rows from `present` on read as zeros.
  __device__ CodedTile(const kv::CodedPlane& plane, int32_t first_row, int32_t first_column,
                       int32_t present)
      : own_(plane.from<Codec>(first_row + fragment_row(), first_column)),
        rows_(present - first_row - fragment_row()) {
    if constexpr (Codec::kBits > 4) own_.codes += lane_index() % 4 * sizeof(Codes);
  }

  __device__ RightPair right_pair(int32_t row, int32_t column) const {
    return as_pair({{part(row, column), part(row, column + 8), part(row + 8, column),
                     part(row + 8, column + 8)}});
  }
  __device__ RightPair right_pair_down(int32_t row, int32_t column) const {
    return as_pair({{transposed(part(row, column)), transposed(part(row + 8, column)),
                     transposed(part(row, column + 8)), transposed(part(row + 8, column + 8))}});
  }

 private:
  /// The least that holds a pair.
  using Codes = std::conditional_t<Codec::kBits == 8, uint16_t, uint32_t>;

  __device__ uint32_t part(int32_t row, int32_t column) const {
    const bool is_present = row < rows_;
    const uint32_t codes =
        *reinterpret_cast<const Codes*>(own_.codes + kv::CodedPlane::offset<Codec>(row, column));
    const uint32_t pair = halves_at<Codec>(codes, Codec::kBits == 4 ? lane_index() % 4 * 4 : 0,
                                           scale_at<Codec>(own_, row, column, is_present));
    return Codec::kGroup != 0 || is_present ? pair : 0;
  }

  /// Each of a lane's addresses is a constant away from these.
  kv::CodedPlane own_;
  int32_t rows_;
};

}  // namespace reprise::cuda
