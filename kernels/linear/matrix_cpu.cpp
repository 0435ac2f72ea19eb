#include "kernels/linear/matrix_cpu.h"

#include <algorithm>
#include <cstring>

#include "kernels/linear/packed_cpu.h"

namespace reprise::cpu {
namespace {

// `word(index)` gives elements 2 · index and 2 · index + 1 of the rows.
template <typename Word>
void write_rows(ThreadPool& pool, const Matrix& matrix, int32_t first_row, int32_t rows,
                const Word& word) {
  const int64_t words = matrix.columns / 2;
  pool.run(divide_up(rows, kPanelRows), [&](int32_t task) {
    const int32_t end = std::min(rows, (task + 1) * kPanelRows);
    for (int32_t row = task * kPanelRows; row < end; ++row) {
      uint32_t* to = row_at(matrix, first_row + row);
      for (int64_t i = 0; i < words; ++i) to[i * kPanelRows] = word(row * words + i);
    }
  });
}

}  // namespace

uint32_t* row_at(const Matrix& matrix, int32_t row) {
  const int32_t slot = PanelLayout::slot_of(matrix, row);
  return panel_at(matrix, slot / kPanelRows) + slot % kPanelRows;
}

size_t matrix_bytes(const Matrix& matrix) {
  if (matrix.is_packed()) return PanelLayout(matrix).bytes(matrix);
  return sizeof(Bf16) * kPanelRows * panels_of(matrix) * matrix.columns;
}

void store_rows(ThreadPool& pool, const Matrix& matrix, int32_t first_row, int32_t rows,
                const void* values) {
  if (matrix.is_packed()) return store_packed_rows(pool, matrix, first_row, rows, values);
  write_rows(pool, matrix, first_row, rows, [&](int64_t index) {
    uint32_t word = 0;
    std::memcpy(&word, static_cast<const std::byte*>(values) + index * sizeof(word), sizeof(word));
    return word;
  });
}

void randomise_rows(ThreadPool& pool, const Matrix& matrix, int32_t first_row, int32_t rows,
                    UniformStream values) {
  if (matrix.is_packed()) return randomise_packed_rows(pool, matrix, first_row, rows, values);
  write_rows(pool, matrix, first_row, rows, [&](int64_t index) {
    return to_bf16(values.at(2 * index)).bits | uint32_t{to_bf16(values.at(2 * index + 1)).bits}
                                                    << 16;
  });
}

}  // namespace reprise::cpu
