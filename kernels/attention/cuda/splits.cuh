#pragma once

// Attention for decoding: a block takes up to 16 query rows through one segment. Its warps share
// out a page's keys for the scores, and the value dimensions for the result. The block that ends a
// run's last segment merges them all.

#include "kernels/attention/cuda/softmax.cuh"
#include "kernels/step/step_plan.h"

namespace reprise::cuda::attention {

static_assert(kSplitQueryRows == 16 && kKeyBlocks * kWarp == kThreads);

template <int32_t kHead>
using Quarter = Partial<kHead / kKeyBlocks>;

/// One for each split and KV head.
template <int32_t kHead>
struct SplitResult {
  Quarter<kHead>::Stored quarters[kKeyBlocks];
  /// In a run's first split: how many of its splits have ended. The last one resets it.
  alignas(16) int32_t ended;
};

template <int32_t kHead, int32_t kStages>
struct SplitShared {
  /// Keys and values in turn.
  Tile<kPageRows, kHead> ring[kStages];
};

struct SplitExchange {
  float4 scores[2 * kKeyBlocks][kWarp];
  BlockId blocks[kSegmentPages];
  bool is_last;
};

template <int32_t kHead>
__device__ void load_queries(Left (&q)[kHead / 16], const Queries& queries) {
#pragma unroll
  for (int32_t half = 0; half < 2; ++half) {
    const Bf16* row = queries.in(queries.args.q, half * 8 + fragment_row());
#pragma unroll
    for (int32_t i = 0; i < kHead / 8; ++i) {
      q[i / 2].parts[i % 2 * 2 + half] =
          row ? *reinterpret_cast<const uint32_t*>(row + i * 8 + fragment_column()) : 0;
    }
  }
}

template <int32_t kHead, int32_t kStages>
__device__ void attend_segment(Quarter<kHead>& partial, const Queries& queries, int32_t segment,
                               SplitExchange& exchange) {
  auto& ring = shared_memory<SplitShared<kHead, kStages>>().ring;
  const int32_t first_page = segment * kSegmentPages;
  const int32_t pages = min(kSegmentPages, divide_up(queries.run.keys, kPageRows) - first_page);
  if (threadIdx.x < pages)
    exchange.blocks[threadIdx.x] = queries.block_of(first_page + threadIdx.x);
  Left q[kHead / 16];
  load_queries<kHead>(q, queries);
  __syncthreads();

  const auto load = [&](int32_t step) {
    if (step < 2 * pages) {
      queries.load_page(ring[step % kStages], first_page + step / 2, exchange.blocks[step / 2],
                        step % 2 == 1);
    }
    commit_copies();
  };
  const auto advance_to = [&](int32_t step) -> const Tile<kPageRows, kHead>& {
    await_copies<kStages - 2>();
    __syncthreads();
    load(step + kStages - 1);
    return ring[step % kStages];
  };
  for (int32_t step = 0; step < kStages - 1; ++step) load(step);

  const int32_t own = warp_index();
  const int32_t positions[] = {queries.position(fragment_row()),
                               queries.position(fragment_row() + 8)};
  for (int32_t page = 0; page < pages; ++page) {
    const auto& keys = advance_to(2 * page);
    float mine[2][4] = {};
#pragma unroll
    for (int32_t i = 0; i < kHead / 16; ++i)
      multiply_add(mine, q[i], keys.right_pair(own * 16, i * 16));
#pragma unroll
    for (int32_t i = 0; i < 2; ++i) {
      const int32_t first_key = (first_page + page) * kPageRows + own * 16 + i * 8;
      scale_and_mask(mine[i], queries.args.scale, first_key, positions);
      exchange.scores[2 * own + i][lane_index()] = {mine[i][0], mine[i][1], mine[i][2], mine[i][3]};
    }

    const auto& values = advance_to(2 * page + 1);
    float scores[2 * kKeyBlocks][4];
#pragma unroll
    for (int32_t i = 0; i < 2 * kKeyBlocks; ++i) {
      *reinterpret_cast<float4*>(scores[i]) = exchange.scores[i][lane_index()];
    }
    partial.add_page(scores, values, own * (kHead / kKeyBlocks));
  }
}

template <int32_t kHead, int32_t kStages>
__global__ __launch_bounds__(kThreads) void attend_splits(
    const __grid_constant__ AttentionArgs args, SplitResult<kHead>* results) {
  __shared__ SplitExchange exchange;
  const StepTable& table = *args.step.table;
  const int32_t heads = args.shape.kv_heads;
  const int32_t own = warp_index();
  await_inputs();
  for (int32_t item = blockIdx.x; item < table.splits.count * heads; item += gridDim.x) {
    const AttentionSplit split = table.splits[item / heads];
    const AttentionRun run = table.runs[split.run];
    const Queries queries{args, run, item % heads, 0, run.queries};
    Quarter<kHead> partial;
    attend_segment<kHead, kStages>(partial, queries, split.segment, exchange);

    if (const int32_t segments = divide_up(run.keys, kSegmentKeys); segments > 1) {
      SplitResult<kHead>* first = results + item - split.segment * heads;
      partial.store(results[item].quarters[own]);
      __threadfence();
      __syncthreads();
      if (threadIdx.x == 0) exchange.is_last = atomicAdd(&first->ended, 1) == segments - 1;
      __syncthreads();
      if (!exchange.is_last) continue;
      __threadfence();
      if (threadIdx.x == 0) first->ended = 0;
      partial = {};
#pragma unroll 2
      for (int32_t i = 0; i < segments; ++i) partial.merge(first[i * heads].quarters[own]);
    }
    partial.finish(queries, 0, own * (kHead / kKeyBlocks));
  }
}

}  // namespace reprise::cuda::attention
