#pragma once

// Attention for prompts on Hopper. One warpgroup feeds pages to a ring, and two take 64 query rows
// each. They take turns at the tensor cores, so that one's softmax runs beside the other's
// products.

#include "kernels/attention/cuda/feed_hopper.cuh"

namespace reprise::cuda::attention::hopper {

inline constexpr int32_t kGroups = kTileQueryRows / kBlockQueryRows;
inline constexpr int32_t kBlockThreads = (kGroups + 1) * kWarpgroup;
/// Named barriers, one of each for each warpgroup.
inline constexpr int32_t kGroupBarrier = 1;
inline constexpr int32_t kTurnBarrier = kGroupBarrier + kGroups;

template <typename Element, int32_t kHead>
struct Shared {
  Panels<kBlockQueryRows, kHead> q[kGroups];
  Ring<Element, kHead> ring;
  /// What the mass is a product with. mma.sync would wait for the other warpgroup's products.
  alignas(128) uint32_t ones[2 * kWarp];
};

/// A warpgroup's side of the ring. It takes slots and gives them back in order.
template <typename AnyRing>
class PageReader {
 public:
  __device__ explicit PageReader(AnyRing& ring) : ring_(ring) {}

  __device__ const AnyRing::Page& take() {
    const int32_t slot = next_.stage;
    ring_.filled[slot].await(next_.parity);
    next_.advance();
    return ring_.slots[slot];
  }
  __device__ void give_back() {
    if (lane_index() == 0) ring_.emptied[oldest_.stage].arrive();
    oldest_.advance();
  }

 private:
  AnyRing& ring_;
  RingPosition<AnyRing::kSlots> next_;
  RingPosition<AnyRing::kSlots> oldest_;
};

/// Shows wgmma the slots that were taken, where the feeder wrote them itself.
template <typename Element>
__device__ void publish_taken() {
  if constexpr (kIsCoded<Element>) publish_writes();
}

/// The first warpgroup has the first turn of a tile, and the second the last.
struct Turns {
  int32_t group;
  bool is_contested;

  __device__ void open() const {
    if (group == 1) pass();
  }
  __device__ void await() const {
    if (is_contested) sync_threads(kTurnBarrier + group, kGroups * kWarpgroup);
  }
  __device__ void pass() const {
    if (is_contested) arrive_threads(kTurnBarrier + 1 - group, kGroups * kWarpgroup);
  }
  __device__ void close() const {
    if (group == 0) pass();
  }
};

template <typename Element, int32_t kHead>
__device__ void start_scores(float (&scores)[2 * kKeyBlocks][4],
                             const Panels<kBlockQueryRows, kHead>& q,
                             const typename Ring<Element, kHead>::Page& keys) {
  begin_products();
#pragma unroll
  for (int32_t column = 0; column < kHead; column += 16)
    multiply_async<Element>(scores, describe(q, column), describe(keys, column), column > 0);
  commit_products();
}

template <typename Element, int32_t kHead>
__device__ void start_values(Partial<kHead>& partial, Left (&weights)[kKeyBlocks],
                             const typename Ring<Element, kHead>::Page& values) {
  pin(weights);
  pin(partial.sums());
  pin(partial.mass());
  begin_products();
  const Across ones{descriptor(shared_memory<Shared<Element, kHead>>().ones, 0, 128, 256, false)};
#pragma unroll
  for (int32_t block = 0; block < kKeyBlocks; ++block) {
    multiply_async<Element>(partial.mass(), weights[block], ones, true);
    multiply_async<Element>(partial.sums(), weights[block], describe_down(values, block * 16),
                            true);
  }
  commit_products();
}

template <typename Element, int32_t kHead>
__device__ void attend_tile(const Queries& queries, Shared<Element, kHead>& shared,
                            PageReader<Ring<Element, kHead>>& pages,
                            typename Partial<kHead>::Stored& merged) {
  const int32_t group = uniform(threadIdx.x / kWarpgroup);
  const int32_t last_page = queries.position(kTileQueryRows) / kPageRows;
  if (group * kBlockQueryRows >= queries.rows()) {
    for (int32_t plane = 0; plane < 2 * (last_page + 1); ++plane) {
      pages.take();
      __syncwarp();
      pages.give_back();
    }
    return;
  }
  auto& q = shared.q[group];
  sync_threads(kGroupBarrier + group, kWarpgroup);
  q.template fill_async<kWarpgroup>(threadIdx.x % kWarpgroup, [&](int32_t row) {
    return queries.in(queries.args.q, group * kBlockQueryRows + row);
  });
  publish_copies();
  sync_threads(kGroupBarrier + group, kWarpgroup);
  if constexpr (kIsCoded<Element>) {
    convert_to_halves(q);
    publish_writes();
    sync_threads(kGroupBarrier + group, kWarpgroup);
  }

  const Mask mask(queries, warp_index() * 16);
  const Turns turns{group, queries.rows() > kBlockQueryRows};
  float scores[2 * kKeyBlocks][4];
  turns.open();
  const auto& first_keys = pages.take();
  publish_taken<Element>();
  turns.await();
  start_scores<Element>(scores, q, first_keys);
  turns.pass();
  await_products<0>();
  pin(scores);
  pages.give_back();

  Partial<kHead> partial;
  Left weights[kKeyBlocks];
  for (int32_t page = 0; page < last_page; ++page) {
    mask.scale_and_hide(scores, page * kPageRows);
    partial.template weigh<Element>(scores, weights);
    const auto& values = pages.take();
    const auto& keys = pages.take();
    publish_taken<Element>();
    turns.await();
    start_values<Element>(partial, weights, values);
    start_scores<Element>(scores, q, keys);
    turns.pass();
    await_products<1>();
    pages.give_back();
    await_products<0>();
    pin(partial.sums());
    pin(partial.mass());
    pin(scores);
    pages.give_back();
    if ((page + 1) % kSegmentPages == 0) partial.end_segment(merged, page >= kSegmentPages);
  }
  mask.scale_and_hide(scores, last_page * kPageRows);
  partial.template weigh<Element>(scores, weights);
  const auto& last_values = pages.take();
  publish_taken<Element>();
  turns.await();
  start_values<Element>(partial, weights, last_values);
  turns.close();
  await_products<0>();
  pin(partial.sums());
  pin(partial.mass());
  pages.give_back();
  if (last_page >= kSegmentPages) partial.template merge<kEarlier>(merged);
  deliver(partial, queries, warp_index() * 16);
}

/// `scratch` holds a partial for each warp of the grid that computes.
template <typename Element, int32_t kHead>
__global__ __launch_bounds__(kBlockThreads, 1) void attend_tiles(
    [[maybe_unused]] const __grid_constant__ PagedArgs launch,
    [[maybe_unused]] typename Partial<kHead>::Stored* scratch) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  constexpr int32_t kWarps = kGroups * kWarpgroup / kWarp;
  auto& shared = shared_memory<Shared<Element, kHead>>();
  shared.ring.init(kWarps);
  if (threadIdx.x < 2 * kWarp) shared.ones[threadIdx.x] = kOnes<Element>;
  publish_copies();
  __syncthreads();
  await_inputs();
  if (uniform(warp_index()) >= kWarps) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    feed(launch, shared.ring);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    PageReader pages(shared.ring);
    for_each_tile(launch.args, 1, [&](const Queries& queries, int32_t) {
      attend_tile<Element>(queries, shared, pages, scratch[blockIdx.x * kWarps + warp_index()]);
    });
  }
#endif
}

}  // namespace reprise::cuda::attention::hopper
