#pragma once

// A matrix on a CPU is a run of panels (see simd.h). In a gated matrix a panel is 16 gate rows and
// then their 16 up rows.

#include "kernels/device/cpu/simd.h"
#include "kernels/device/cpu/thread_pool.h"
#include "kernels/linear/matrix.h"
#include "kernels/support/random.h"
#include "kernels/support/rows.h"

namespace reprise::cpu {

inline int32_t panels_of(const Matrix& matrix) { return divide_up(matrix.rows, kPanelRows); }

inline uint32_t* panel_at(const Matrix& matrix, int32_t panel) {
  return static_cast<uint32_t*>(matrix.data) + int64_t{panel} * (matrix.columns / 2) * kPanelRows;
}

/// The first word of a row. The others follow kPanelRows apart.
uint32_t* row_at(const Matrix& matrix, int32_t row);

size_t matrix_bytes(const Matrix& matrix);
void store_rows(ThreadPool& pool, const Matrix& matrix, int32_t first_row, int32_t rows,
                const void* values);
void randomise_rows(ThreadPool& pool, const Matrix& matrix, int32_t first_row, int32_t rows,
                    UniformStream values);

}  // namespace reprise::cpu
