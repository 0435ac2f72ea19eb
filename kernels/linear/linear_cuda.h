#pragma once

// A GPU's layout of matrices, and the forms of the product that `launch` chooses among.

#include "kernels/codecs/seeded_blocks.h"
#include "kernels/device/cuda/gpu.h"
#include "kernels/linear/linear.h"
#include "kernels/support/random.h"

namespace reprise::cuda {

size_t matrix_bytes(const Matrix& matrix);
/// `values` holds whole rows, in device memory.
void store_rows(const Gpu& gpu, const Matrix& matrix, int32_t first_row, int32_t rows,
                const void* values);
/// For a matrix that is not packed.
void randomise_rows(const Gpu& gpu, const Matrix& matrix, int32_t first_row, int32_t rows,
                    UniformStream values);
/// Writes blocks [first, first + count) to device memory, one after another.
void write_seeded_blocks(const Gpu& gpu, const SeededBlocks& blocks, int64_t first, int32_t count,
                         void* to);

/// Whether the code that the current card runs was built for sm_90a.
cudaError_t find_hopper_code(bool& found);
void launch_hopper(const Gpu& gpu, const LinearArgs& args);
void launch_packed(const Gpu& gpu, const LinearArgs& args);
void launch_packed_hopper(const Gpu& gpu, const LinearArgs& args);
/// Nanoseconds for each tile of columns.
int64_t staged_cost(const Gpu& gpu, const LinearArgs& args);
void launch_staged(const Gpu& gpu, const LinearArgs& args);

// These two quantise x into the workspace first.
void launch_int8(const Gpu& gpu, const LinearArgs& args);
void launch_fp8(const Gpu& gpu, const LinearArgs& args);
size_t int8_workspace_bytes(const LinearArgs& args);
size_t fp8_workspace_bytes(const LinearArgs& args);

}  // namespace reprise::cuda
