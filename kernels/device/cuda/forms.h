#pragma once

// The CUDA form of each operation. Each is defined in its operation's folder.

#include "kernels/codecs/seeded_blocks.h"
#include "kernels/device/cuda/gpu.h"
#include "kernels/support/random.h"

namespace reprise::cuda {

void launch(const Gpu& gpu, const AttentionArgs& args);
void launch(const Gpu& gpu, const EmbedArgs& args);
void launch(const Gpu& gpu, const GatedNormArgs& args);
void launch(const Gpu& gpu, const GatherArgs& args);
void launch(const Gpu& gpu, const GdnConvArgs& args);
void launch(const Gpu& gpu, const GdnScanArgs& args);
void launch(const Gpu& gpu, const LinearArgs& args);
void launch(const Gpu& gpu, const NextSliceArgs& args);
void launch(const Gpu& gpu, const NormArgs& args);
void launch(const Gpu& gpu, const ReadoutArgs& args);
void launch(const Gpu& gpu, const RopeAppendArgs& args);
void launch(const Gpu& gpu, const SpliceArgs& args);
void launch(const Gpu& gpu, const StreamPagesArgs& args);
void launch(const Gpu& gpu, const AcceptArgs& args);
void launch(const Gpu& gpu, const CountDraftsArgs& args);
void launch(const Gpu& gpu, const JoinArgs& args);
void launch(const Gpu& gpu, const KeepHiddenArgs& args);
void launch(const Gpu& gpu, const PreviousHiddenArgs& args);
void launch(const Gpu& gpu, const ProposeArgs& args);

size_t attention_workspace_bytes(const Gpu& gpu, const StepLimits& limits,
                                 const AttentionShape& shape);
size_t scan_workspace_bytes(const StepLimits& limits, const GdnShape& shape);
size_t readout_workspace_bytes(const StepLimits& limits, int32_t vocabulary);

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

}  // namespace reprise::cuda
