#pragma once

// A matrix on a GPU is strips of 16 rows, and a strip is tiles of 64 columns, each already in its
// shared memory layout. So a product reads every strip as one run of memory. In a gated matrix a
// strip is 8 gate rows and then their 8 up rows, so one thread holds both.

#include "kernels/device/cuda/tile.cuh"
#include "kernels/linear/matrix.h"

namespace reprise::cuda {

inline constexpr int32_t kStripRows = 16;
inline constexpr int32_t kTileColumns = 64;
using WeightTile = Tile<kStripRows, kTileColumns>;

REPRISE_ANYWHERE inline int32_t strips_of(const Matrix& matrix) {
  return divide_up(matrix.rows, kStripRows);
}
REPRISE_ANYWHERE inline int32_t tiles_per_strip(const Matrix& matrix) {
  return divide_up(matrix.columns, kTileColumns);
}

__device__ inline WeightTile* strip_at(const Matrix& matrix, int32_t strip) {
  return static_cast<WeightTile*>(matrix.data) + int64_t{strip} * tiles_per_strip(matrix);
}

__device__ inline Bf16* element_at(const Matrix& matrix, int32_t row, int32_t column) {
  if (matrix.gated) {
    const int32_t output = row % (matrix.rows / 2);
    row = output / 8 * kStripRows + output % 8 + (row == output ? 0 : 8);
  }
  WeightTile& tile = strip_at(matrix, row / kStripRows)[column / kTileColumns];
  return tile.at(row % kStripRows, column % kTileColumns);
}

__device__ inline float gated_output(float gate, float up) {
  return silu(rounded(gate)) * rounded(up);
}

}  // namespace reprise::cuda
