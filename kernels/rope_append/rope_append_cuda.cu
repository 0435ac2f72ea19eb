#include "kernels/device/cuda/gpu.h"
#include "kernels/heads/heads.cuh"
#include "kernels/kv/encoding.cuh"
#include "kernels/rope_append/rope_append.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kWarps = 8;

struct Head {
  const Bf16* from;
  /// For a query, or in a plain page.
  Bf16* to;
  const float* norm;
  bool turns;
  /// -1 for a query.
  int32_t kv_head = -1;
};

// Counts all q heads, then the k heads, then the v heads.
__device__ Head head_at(const RopeAppendArgs& args, int32_t row, const StepRow& entry,
                        int32_t index) {
  const AttentionShape& shape = args.shape;
  const int32_t size = shape.head_size;
  if (index < shape.query_heads) {
    return {args.q[row] + index * size, args.rotated_q[row] + index * size, args.q_norm, true};
  }
  const int32_t head = (index - shape.query_heads) % shape.kv_heads;
  Bf16* cell = args.pages.at<Bf16>(entry.page) + entry.position % kPageRows * size;
  if (index < shape.query_heads + shape.kv_heads) {
    return {args.k[row] + head * size, cell + shape.keys_at(head), args.k_norm, true, head};
  }
  return {args.v[row] + head * size, cell + shape.values_at(head), nullptr, false, head};
}

// A warp takes one head at a time; the blocks of a row share out its heads.
template <bool kCoded>
__global__ __launch_bounds__(kWarps* kWarp) void rope_append(
    const __grid_constant__ RopeAppendArgs args) {
  __shared__ Rotation<kWarps> rotation;
  const Section<StepRow>& rows = args.step.table->rows;
  const int32_t row = blockIdx.x;
  await_inputs();
  if (row >= rows.count) return;
  const StepRow entry = rows[row];
  rotation.prepare(args, entry.position, entry.shift);

  const int32_t size = args.shape.head_size;
  const int32_t column = lane_index() * kVector;
  const int32_t heads = args.shape.query_heads + 2 * args.shape.kv_heads;
  for (int32_t index = blockIdx.y * kWarps + warp_index(); index < heads;
       index += gridDim.y * kWarps) {
    const Head head = head_at(args, row, entry, index);
    Vector x = column < size ? Vector::load(head.from + column) : Vector{};
    if (head.norm != nullptr) normalise_head(x, size, head.norm, args.weight_offset, args.epsilon);
    rotation.apply(x, head.turns ? args.pairs : 0);
    if (kCoded && head.kv_head >= 0) {
      encode_row(x, size,
                 {args.pages.at<std::byte>(entry.page), args.shape, head.kv_head, !head.turns},
                 entry.position % kPageRows);
      continue;
    }
    if (kCoded && is_rotated(args.shape.kv.keys)) rotate(x, size);
    if (column < size) x.store(head.to + column);
  }
}

}  // namespace

void launch(const Gpu& gpu, const RopeAppendArgs& args) {
  const int32_t heads = args.shape.query_heads + 2 * args.shape.kv_heads;
  const bool rows_fill_the_chip = args.step.bucket > gpu.multiprocessors;
  const dim3 grid(args.step.bucket, rows_fill_the_chip ? 1 : divide_up(heads, kWarps));
  enqueue(gpu, args.shape.kv.is_plain() ? rope_append<false> : rope_append<true>,
          {grid, kWarps * kWarp}, args);
}

void launch(const Gpu& gpu, const KvAppendArgs& args) { launch(gpu, args.as_fused()); }

}  // namespace reprise::cuda
