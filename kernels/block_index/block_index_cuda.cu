#include <algorithm>

#include "kernels/block_index/cuda/selection.cuh"
#include "kernels/device/cuda/gpu.h"
#include "kernels/heads/heads.cuh"

namespace reprise::cuda {
namespace {

using namespace block_index;

constexpr int32_t kPoolWarps = kMaxHeadSize / 2 / kWarp;

// A block for each row. Its first warp has the key, and all work out the rotation.
__global__ __launch_bounds__(kPoolWarps* kWarp) void pool_keys(
    const __grid_constant__ PoolKeysArgs args) {
  __shared__ Rotation<kPoolWarps> rotation;
  const Section<StepRow>& rows = args.step.table->rows;
  const int32_t row = blockIdx.x;
  await_inputs();
  if (row >= rows.count) return;
  const StepRow own = rows[row];
  const bool ends_block = args.blocks.ends_at(own.position);
  if (ends_block) rotation.prepare(args, own.position + 1 - args.blocks.size);
  if (warp_index() != 0) return;
  const int32_t column = lane_index() * kVector;
  const bool has_columns = column < args.x.width;
  Vector key = {};
  if (ends_block) {
    for (int32_t index = 0; has_columns && index < args.blocks.size; ++index) {
      const Vector member = Vector::load(args.member(row, index) + column);
      for (int32_t i = 0; i < kVector; ++i) key[i] += member[i];
    }
    for (float& value : key.values) value = rounded(value / static_cast<float>(args.blocks.size));
    normalise_head(key, args.x.width, args.norm, args.weight_offset, args.epsilon);
    rotation.apply(key, args.pairs);
  }
  if (!has_columns) return;
  key.store(args.y[row] + column);
  if (own.window_store != kNoBlock)
    copy_vector(args.kept_rows.at<Bf16>(own.window_store) + column, args.x[row] + column);
}

__global__ __launch_bounds__(kWarp) void index_append(
    const __grid_constant__ IndexAppendArgs args) {
  await_inputs();
  const int32_t row = blockIdx.x;
  const int32_t column = threadIdx.x * kVector;
  if (row >= args.step.table->rows.count || column >= args.x.width) return;
  if (Bf16* entry = args.entry_of(row)) copy_vector(entry + column, args.x[row] + column);
}

/// The scores of all rows of a long step would take gigabytes, so they go in slices.
Slice first_slice(const PickBlocksArgs& args) {
  constexpr int64_t kMostScores = 32 << 20;
  const StepLimits& limits = args.step.limits;
  const int64_t pitch = round_up(limits.context / args.blocks.size + 1, kWarpBlocks);
  const int64_t rows = std::max<int64_t>(kMostScores / pitch / kScoreRows, 1) * kScoreRows;
  return {0, static_cast<int32_t>(std::min<int64_t>(rows, round_up(limits.rows, kScoreRows))),
          reinterpret_cast<float*>(args.workspace), pitch};
}

}  // namespace

void launch(const Gpu& gpu, const PoolKeysArgs& args) {
  enqueue(gpu, pool_keys, {dim3(args.step.bucket), kPoolWarps * kWarp}, args);
}

void launch(const Gpu& gpu, const IndexAppendArgs& args) {
  enqueue(gpu, index_append, {dim3(args.step.bucket), kWarp}, args);
}

size_t workspace_bytes(const Gpu&, const PickBlocksArgs& args) {
  const Slice slice = first_slice(args);
  return sizeof(float) * slice.rows * slice.pitch;
}

void launch(const Gpu& gpu, const PickBlocksArgs& args) {
  for (Slice slice = first_slice(args); slice.first_row < args.step.bucket;
       slice.first_row += slice.rows) {
    const int32_t rows = std::min(slice.rows, args.step.bucket - slice.first_row);
    const int32_t tiles = divide_up(rows, kScoreRows);
    enqueue(gpu, score, {dim3(tiles, divide_up(gpu.multiprocessors, tiles)), kScoreWarps * kWarp},
            args, slice);
    enqueue(gpu, pick, {dim3(rows), kPickThreads}, args, slice);
  }
}

}  // namespace reprise::cuda
