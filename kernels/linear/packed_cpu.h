#pragma once

// A packed matrix on a CPU. packed_loops.h has the order of its codes.

#include <span>

#include "kernels/device/cpu/packed_loops.h"
#include "kernels/device/cpu/thread_pool.h"
#include "kernels/support/random.h"

namespace reprise::cpu {

using PanelLayout = PackedLayout<kPanelRows>;

inline Lookahead usual_lookahead() {
#ifdef __x86_64__
  // Two steps are a tenth quicker on a Xeon. On Zen 4 a whole page ahead is a tenth slower.
  if (__builtin_cpu_is("intel")) return {256, 2048};
#endif
  return {512, 0};
}

inline PackedPanel packed_panel_at(const Matrix& matrix, int32_t panel) {
  // In place: a copy of the fresh layout would wait for the last panel's stores.
  PackedPanel at{matrix.encoding, PanelLayout(matrix), matrix.columns, nullptr, usual_lookahead()};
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
