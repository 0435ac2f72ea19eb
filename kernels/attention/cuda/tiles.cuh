#pragma once

// Attention for prompts: a block takes 64 query rows, 16 for each warp, through all of their keys.

#include "kernels/attention/cuda/softmax.cuh"
#include "kernels/step/step_plan.h"

namespace reprise::cuda::attention {

static_assert(kTileQueryRows == 16 * kThreads / kWarp);

template <int32_t kHead>
struct TileShared {
  Tile<kTileQueryRows, kHead> q;
  Tile<kPageRows, kHead> k;
  Tile<kPageRows, kHead> v;
};

/// Keys load while values multiply, and values while keys do.
template <int32_t kHead>
__device__ void attend_tile(const Queries& queries, typename Partial<kHead>::Stored& merged) {
  auto& shared = shared_memory<TileShared<kHead>>();
  const int32_t first_row = warp_index() * 16;
  const int32_t positions[] = {queries.position(first_row + fragment_row()),
                               queries.position(first_row + fragment_row() + 8)};
  const int32_t last_page = queries.position(kTileQueryRows) / kPageRows;
  BlockId block = queries.block_of(0);
  shared.q.template fill_async<kThreads>(
      threadIdx.x, [&](int32_t row) { return queries.in(queries.args.q, row); });
  queries.load_page(shared.k, 0, block, false);
  commit_copies();

  Partial<kHead> partial;
  for (int32_t page = 0; page <= last_page; ++page) {
    await_copies();
    __syncthreads();
    queries.load_page(shared.v, page, block, true);
    commit_copies();
    block = queries.block_of(min(page + 1, last_page));

    float scores[2 * kKeyBlocks][4] = {};
#pragma unroll
    for (int32_t column = 0; column < kHead; column += 16) {
      const Left q = shared.q.left(first_row, column);
#pragma unroll
      for (int32_t keys = 0; keys < kKeyBlocks; ++keys) {
        multiply_add(&scores[2 * keys], q, shared.k.right_pair(keys * 16, column));
      }
    }
    await_copies();
    __syncthreads();
    if (page < last_page) queries.load_page(shared.k, page + 1, block, false);
    commit_copies();

#pragma unroll
    for (int32_t i = 0; i < 2 * kKeyBlocks; ++i) {
      scale_and_mask(scores[i], queries.args.scale, page * kPageRows + i * 8, positions);
    }
    partial.add_page(scores, shared.v, 0);
    if (page < last_page && (page + 1) % kSegmentPages != 0) continue;
    if (page >= kSegmentPages) partial.merge(merged);
    if (page == last_page) break;
    partial.store(merged);
    partial = {};
  }
  partial.finish(queries, first_row, 0);
}

/// `scratch` holds a partial for each warp of the grid.
template <int32_t kHead>
__global__ __launch_bounds__(kThreads,
                             2) void attend_tiles(const __grid_constant__ AttentionArgs args,
                                                  typename Partial<kHead>::Stored* scratch) {
  const StepTable& table = *args.step.table;
  const int32_t heads = args.shape.kv_heads;
  await_inputs();
  // Tiles come longest first, so turning round after each sweep evens out the blocks' shares.
  for (int32_t sweep = 0;; ++sweep) {
    const int32_t item =
        sweep * gridDim.x + (sweep % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
    if (item >= table.tiles.count * heads) return;
    const AttentionTile tile = table.tiles[item / heads];
    attend_tile<kHead>({args, table.runs[tile.run], item % heads, tile.first_query, tile.queries},
                       scratch[(blockIdx.x * kThreads + threadIdx.x) / kWarp]);
  }
}

}  // namespace reprise::cuda::attention
