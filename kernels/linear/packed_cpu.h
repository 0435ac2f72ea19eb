#pragma once

// A packed matrix on a CPU. packed_loops.h has the order of its codes.

#include <span>

#include "kernels/device/cpu/packed_loops.h"
#include "kernels/device/cpu/thread_pool.h"
#include "kernels/support/random.h"

namespace reprise::cpu {

using PanelLayout = PackedLayout<kPanelRows>;

inline PackedPanel packed_panel_at(const Matrix& matrix, int32_t panel, Upcoming next = {}) {
  // In place: a copy of the fresh layout would wait for the last panel's stores.
  PackedPanel at{matrix.encoding, PanelLayout(matrix), matrix.columns, nullptr, next};
  at.words = at.layout.band(matrix, panel);
  return at;
}

void store_packed_rows(ThreadPool& pool, const Matrix& matrix, int32_t first_row, int32_t rows,
                       const void* blocks);
void randomise_packed_rows(ThreadPool& pool, const Matrix& matrix, int32_t first_row, int32_t rows,
                           UniformStream like);

/// The weights of one row, rounded to bf16.
void read_packed_row(const Matrix& matrix, int32_t row, float* values);

}  // namespace reprise::cpu
