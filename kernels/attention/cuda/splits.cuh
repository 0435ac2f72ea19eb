#pragma once

// Attention for decoding: a block takes up to 16 query rows through one segment. Its warps share
// out a page's keys for the scores, and the value dimensions for the result. The block that ends a
// run's last segment merges them all.

#include "kernels/attention/attention.h"
#include "kernels/attention/cuda/plane_rings.cuh"
#include "kernels/attention/cuda/softmax.cuh"
#include "kernels/step/step_plan.h"

namespace reprise::cuda::attention {

static_assert(kSplitQueryRows == 16 && kKeyBlocks * kWarp == kThreads);

struct SplitExchange {
  float4 scores[2 * kKeyBlocks][kWarp];
  BlockId blocks[kSegmentPages];
  bool is_last;
};

template <typename Element, int32_t kHead>
__device__ void load_queries(Left (&q)[kHead / 16], const Queries& queries) {
#pragma unroll
  for (int32_t half = 0; half < 2; ++half) {
    const Bf16* row = queries.in(queries.args.q, half * 8 + fragment_row());
#pragma unroll
    for (int32_t i = 0; i < kHead / 8; ++i) {
      const uint32_t pair =
          row ? *reinterpret_cast<const uint32_t*>(row + i * 8 + fragment_column()) : 0;
      q[i / 2].parts[i % 2 * 2 + half] = kIsCoded<Element> ? halves_of_bf16(pair) : pair;
    }
  }
}

template <int32_t kHead, int32_t kPages = kSegmentPages, typename Ring>
__device__ void attend_segment(Quarter<kHead>& partial, const Queries& queries, int32_t segment,
                               Ring& ring, SplitExchange& exchange) {
  using Element = Ring::Element;
  const int32_t first_page = segment * kPages;
  const int32_t pages = min(kPages, divide_up(queries.run.keys, kPageRows) - first_page);
  if (threadIdx.x < pages)
    exchange.blocks[threadIdx.x] = queries.block_of(first_page + threadIdx.x);
  Left q[kHead / 16];
  load_queries<Element, kHead>(q, queries);
  __syncthreads();

  const auto load = [&](int32_t step) {
    if (step < 2 * pages)
      ring.load(queries, step, first_page + step / 2, exchange.blocks[step / 2]);
    commit_copies();
  };
  const auto advance_to = [&](int32_t step) {
    ring.await();
    __syncthreads();
    load(step + ring.stages() - 1);
  };
  for (int32_t step = 0; step < ring.stages() - 1; ++step) load(step);

  const int32_t own = warp_index();
  const Mask mask(queries, 0);
  for (int32_t page = 0; page < pages; ++page) {
    advance_to(2 * page);
    float mine[2][4] = {};
    ring.take(queries, 2 * page, first_page + page, {own * 16, 0}, [&](const auto& keys) {
#pragma unroll
      for (int32_t i = 0; i < kHead / 16; ++i)
        multiply_add<Element>(mine, q[i], keys.right_pair(0, i * 16));
    });
    mask.scale_and_hide(mine, (first_page + page) * kPageRows + own * 16);
    if (queries.args.hides_first_key && first_page + page + own + fragment_column() == 0)
      mine[0][0] = mine[0][2] = -INFINITY;
#pragma unroll
    for (int32_t i = 0; i < 2; ++i) {
      exchange.scores[2 * own + i][lane_index()] = {mine[i][0], mine[i][1], mine[i][2], mine[i][3]};
    }

    advance_to(2 * page + 1);
    float scores[2 * kKeyBlocks][4];
#pragma unroll
    for (int32_t i = 0; i < 2 * kKeyBlocks; ++i) {
      *reinterpret_cast<float4*>(scores[i]) = exchange.scores[i][lane_index()];
    }
    Left weights[kKeyBlocks];
    partial.template weigh<Element>(scores, weights);
    ring.take(queries, 2 * page + 1, first_page + page, {0, own * (kHead / kKeyBlocks)},
              [&](const auto& values) { partial.template add_values<Element>(weights, values); });
  }
}

/// Each of the `siblings` blocks calls it once it has stored its result.
template <int32_t kHead>
__device__ bool is_last_to_end(SplitResult<kHead>& first, int32_t siblings,
                               SplitExchange& exchange) {
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) exchange.is_last = atomicAdd(&first.ended, 1) == siblings - 1;
  __syncthreads();
  if (!exchange.is_last) return false;
  __threadfence();
  if (threadIdx.x == 0) first.ended = 0;
  return true;
}

template <int32_t kHead>
__device__ void merge_segments(Quarter<kHead>& partial, const Queries& queries,
                               const SplitResult<kHead>* first, int32_t segments, int32_t stride) {
  partial = {};
  // One multiprocessor reads them all, so lanes without rows leave theirs.
  if (fragment_row() < queries.rows()) {
#pragma unroll 4
    for (int32_t i = 0; i < segments; ++i)
      partial.template merge<kLater>(first[i * stride].quarters[warp_index()]);
  }
  __syncwarp();
}

/// Their keys and values fit in L2 beside the weights that pass through it.
inline constexpr int32_t kFewSplits = 16;

template <typename Element, int32_t kHead>
__device__ void prefetch_segment(const AttentionArgs& args) {
  const StepTable& table = *args.step.table;
  const int32_t heads = args.shape.kv_heads;
  if (blockIdx.x >= table.splits.count * heads || threadIdx.x >= kSegmentPages) return;
  const AttentionSplit split = table.splits[blockIdx.x / heads];
  const AttentionRun run = table.runs[split.run];
  const int32_t page = split.segment * kSegmentPages + threadIdx.x;
  if (page * kPageRows >= run.keys) return;
  // A head's keys and values, or their codes, lie together.
  const uint32_t bytes = kIsCoded<Element> ? kv::code_strips(args.shape, 1) * kv::kCodeStripBytes
                                           : 2 * sizeof(Tile<kPageRows, kHead>);
  prefetch(
      args.pages.at<std::byte>(table.pages[run.first_page + page]) + blockIdx.x % heads * bytes,
      bytes);
}

template <int32_t kHead, typename Ring>
__global__ __launch_bounds__(kThreads) void attend_splits(const __grid_constant__ PagedArgs launch,
                                                          SplitResult<kHead>* results) {
  __shared__ SplitExchange exchange;
  __shared__ Barrier landed[Ring::kBarriers];
  const AttentionArgs& args = launch.args;
  Ring ring(launch, landed);
  const StepTable& table = *args.step.table;
  const int32_t heads = args.shape.kv_heads;
  const int32_t own = warp_index();
  if (table.splits.count * heads <= kFewSplits)
    prefetch_segment<typename Ring::Element, kHead>(args);
  await_inputs();
  for (int32_t item = blockIdx.x; item < table.splits.count * heads; item += gridDim.x) {
    const AttentionSplit split = table.splits[item / heads];
    const AttentionRun run = table.runs[split.run];
    const Queries queries{args, run, item % heads, 0, run.queries};
    Quarter<kHead> partial;
    attend_segment<kHead>(partial, queries, split.segment, ring, exchange);

    if (const int32_t segments = divide_up(run.keys, kSegmentKeys); segments > 1) {
      SplitResult<kHead>* first = results + split.first_partial * heads + queries.kv_head;
      partial.store(first[split.segment * heads].quarters[own]);
      if (!is_last_to_end(*first, split.siblings, exchange)) continue;
      merge_segments<kHead>(partial, queries, first, segments, heads);
    }
    partial.finish(queries, 0, own * (kHead / kKeyBlocks));
  }
}

}  // namespace reprise::cuda::attention
