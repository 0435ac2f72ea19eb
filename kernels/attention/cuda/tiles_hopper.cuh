#pragma once

// Attention for prompts on Hopper. One warp feeds pages to a ring through the copy engine, and two
// warpgroups take 64 query rows each. They take turns at the tensor cores, so that one's softmax
// runs beside the other's products. Coded pages are fed by a whole warpgroup, which decodes them.

#include "kernels/attention/cuda/tiles.cuh"
#include "kernels/device/cuda/hopper.cuh"

namespace reprise::cuda::attention::hopper {

inline constexpr int32_t kGroups = kTileQueryRows / kBlockQueryRows;
inline constexpr int32_t kBlockThreads = (kGroups + 1) * kWarpgroup;
/// Named barriers, one of each for each warpgroup.
inline constexpr int32_t kGroupBarrier = 1;
inline constexpr int32_t kTurnBarrier = kGroupBarrier + kGroups;

template <int32_t kHead>
struct Shared {
  static constexpr int32_t kSlots = kHead == 256 ? 5 : 8;
  using Page = Panels<kPageRows, kHead>;

  Panels<kBlockQueryRows, kHead> q[kGroups];
  /// Keys and values in turn.
  Page ring[kSlots];
  /// What the mass is a product with. mma.sync would wait for the other warpgroup's products.
  uint32_t ones[2 * kWarp];
  Barrier filled[kSlots];
  Barrier emptied[kSlots];
};

__device__ inline void prefetch_rows(const Queries& queries, Rows<const Bf16> tensor) {
  const AttentionShape& shape = queries.args.shape;
  const int32_t width = shape.group() * shape.head_size;
#pragma unroll 1
  for (int32_t i = lane_index(); i < queries.count; i += kWarp) {
    prefetch(tensor[queries.step_row(queries.first + i)] + queries.kv_head * width,
             width * sizeof(Bf16));
  }
}

/// Calls `load(queries, page, block, values)` for each plane, in the order of the ring.
template <typename Load>
__device__ void for_each_plane(const AttentionArgs& args, bool prefetches, const Load& load) {
  for_each_tile(args, 1, [&](const Queries& queries, int32_t) {
    const int32_t last_page = queries.position(kTileQueryRows) / kPageRows;
    for (int32_t plane = 0; plane < 2 * (last_page + 1); ++plane) {
      // The ring runs ahead, so each of these is in L2 when its turn comes.
      if (prefetches && plane == 0) prefetch_rows(queries, args.q);
      if (prefetches && plane == 2 * max(last_page - 2, 0) && args.gate)
        prefetch_rows(queries, args.gate);
      load(queries, plane / 2, queries.block_of(plane / 2), plane % 2 == 1);
    }
  });
}

template <int32_t kHead>
__device__ void feed(const PagedArgs& launch, Shared<kHead>& shared) {
  RingPosition<Shared<kHead>::kSlots> ring;
  for_each_plane(launch.args, true,
                 [&](const Queries& queries, int32_t page, BlockId block, bool values) {
                   auto& slot = shared.ring[ring.stage];
                   Barrier& filled = shared.filled[ring.stage];
                   shared.emptied[ring.stage].await(ring.parity ^ 1);
                   if (queries.needs_zeros(page, values)) {
                     queries.load_page<Bf16, kWarp>(slot, page, block, values);
                     publish_copies();
                     __syncwarp();
                     if (lane_index() == 0) filled.arrive();
                   } else if (lane_index() == 0) {
                     queries.load_page(slot, launch.pages, block, values, filled);
                   }
                   __syncwarp();
                   ring.advance();
                 });
}

/// Each plane is decoded while the codes of the next are on their way.
template <int32_t kHead>
__device__ void feed_coded(const AttentionArgs& args, Shared<kHead>& shared) {
  RingPosition<Shared<kHead>::kSlots> ring;
  int32_t loaded = -1;
  const auto decode = [&](bool values) {
    if (loaded < 0) return;
    finish_page<Fp16>(shared.ring[loaded], args.shape, values);
    publish_writes();
    shared.filled[loaded].arrive();
  };
  for_each_plane(args, threadIdx.x % kWarpgroup < kWarp,
                 [&](const Queries& queries, int32_t page, BlockId block, bool values) {
                   shared.emptied[ring.stage].await(ring.parity ^ 1);
                   queries.load_page<Fp16>(shared.ring[ring.stage], page, block, values);
                   commit_copies();
                   await_copies<1>();
                   decode(!values);
                   loaded = ring.stage;
                   ring.advance();
                 });
  await_copies();
  decode(true);
}

/// A warpgroup's side of the ring. It takes slots and gives them back in order.
template <int32_t kHead>
class PageReader {
 public:
  __device__ explicit PageReader(Shared<kHead>& shared) : shared_(shared) {}

  __device__ const Shared<kHead>::Page& take() {
    const int32_t slot = next_.stage;
    shared_.filled[slot].await(next_.parity);
    next_.advance();
    return shared_.ring[slot];
  }
  __device__ void give_back() {
    if (lane_index() == 0) shared_.emptied[oldest_.stage].arrive();
    oldest_.advance();
  }

 private:
  Shared<kHead>& shared_;
  RingPosition<Shared<kHead>::kSlots> next_;
  RingPosition<Shared<kHead>::kSlots> oldest_;
};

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
                             const Panels<kPageRows, kHead>& keys) {
  begin_products();
#pragma unroll
  for (int32_t column = 0; column < kHead; column += 16)
    multiply_async<Element>(scores, describe(q, column), describe(keys, column), column > 0);
  commit_products();
}

template <typename Element, int32_t kHead>
__device__ void start_values(Partial<kHead>& partial, Left (&weights)[kKeyBlocks],
                             const Panels<kPageRows, kHead>& values) {
  pin(weights);
  pin(partial.sums());
  pin(partial.mass());
  begin_products();
  const Across ones{descriptor(shared_memory<Shared<kHead>>().ones, 0, 128, 256, false)};
#pragma unroll
  for (int32_t block = 0; block < kKeyBlocks; ++block) {
    multiply_async<Element>(partial.mass(), weights[block], ones, true);
    multiply_async<Element>(partial.sums(), weights[block], describe_down(values, block * 16),
                            true);
  }
  commit_products();
}

template <typename Element, int32_t kHead>
__device__ void attend_tile(const Queries& queries, Shared<kHead>& shared, PageReader<kHead>& pages,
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
  turns.await();
  start_scores<Element>(scores, q, pages.take());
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
  turns.await();
  start_values<Element>(partial, weights, pages.take());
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
  auto& shared = shared_memory<Shared<kHead>>();
  if (threadIdx.x < Shared<kHead>::kSlots) {
    shared.filled[threadIdx.x].init(kIsCoded<Element> ? kWarpgroup : 1);
    shared.emptied[threadIdx.x].init(kWarps);
  }
  if (threadIdx.x < 2 * kWarp) shared.ones[threadIdx.x] = kOnes<Element>;
  publish_copies();
  __syncthreads();
  await_inputs();
  if (uniform(warp_index()) >= kWarps) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if constexpr (kIsCoded<Element>) {
      feed_coded(launch.args, shared);
    } else if (warp_index() == kWarps) {
      feed(launch, shared);
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    PageReader<kHead> pages(shared);
    for_each_tile(launch.args, 1, [&](const Queries& queries, int32_t) {
      attend_tile<Element>(queries, shared, pages, scratch[blockIdx.x * kWarps + warp_index()]);
    });
  }
#endif
}

}  // namespace reprise::cuda::attention::hopper
