#pragma once

// Which tokens and which matrix a block takes, in a plain product or a grouped one.
//
// A grouped product is cut into *token blocks* like a plain one, but each segment begins a new one.
// Only the device knows how many there are, so a grid takes them in turns until none is left.

#include <algorithm>

#include "kernels/device/cuda/gpu.h"
#include "kernels/linear/linear.h"
#include "kernels/linear/matrix_cuda.cuh"

namespace reprise::cuda {

/// Enough for any routing of the rows' capacity.
REPRISE_ANYWHERE inline int32_t token_blocks_of(const LinearArgs& args, int32_t tokens) {
  const int32_t capacity = args.rows.capacity;
  if (!args.is_grouped()) return divide_up(capacity, tokens);
  return capacity / tokens + (args.groups.count < capacity ? args.groups.count : capacity);
}

/// The rows that share a matrix, by which a form is chosen. For groups it is twice their mean,
/// since routes are uneven.
inline int32_t typical_rows(const LinearArgs& args) {
  if (!args.is_grouped()) return args.rows.capacity;
  return divide_up(2 * args.rows.capacity, args.groups.count);
}

/// A grouped product of no more rows than this is taken to be that of one token or a few.
inline constexpr int32_t kLoneTokenSlots = 96;

struct TokenBlock {
  void* weights;
  int32_t first_token;
  /// Of the rows that take this matrix, which may be past the block's own.
  int32_t end;
  /// The block's first tokens that belong to an earlier segment.
  int32_t skipped = 0;

  __device__ bool is_idle() const { return first_token + skipped >= end; }
  __device__ int32_t tokens() const { return end - first_token; }
};

/// Finds a grouped product's token blocks, whose first tokens are multiples of `kAlignment`. A warp
/// looks at 32 segments at a time.
template <int32_t kTokens, int32_t kAlignment>
class SegmentWalk {
 public:
  /// The whole warp calls it, with indices that never fall. A block past the last is idle.
  __device__ TokenBlock find(const LinearArgs& args, int32_t index) {
    // This bound needs no load, so the segments do not wait for their count.
    for (const int32_t most = min(args.groups.count, args.rows.capacity); first_ < most;
         first_ += kWarp) {
      const Segment own = args.segments->segments()[min(first_ + lane_index(), most - 1)];
      const int32_t count = args.segments->count;
      if (first_ >= count) break;
      const int32_t start = own.first / kAlignment * kAlignment;
      const int32_t blocks =
          first_ + lane_index() < count ? divide_up(own.end - start, kTokens) : 0;
      const int32_t through = blocks_before_ + running_sum(blocks);
      if (const uint32_t later = __ballot_sync(kWholeWarp, index < through); later != 0) {
        const auto found = [&](int32_t value) {
          return __shfl_sync(kWholeWarp, value, __ffs(static_cast<int32_t>(later)) - 1);
        };
        const int32_t first_token = found(start + (index - through + blocks) * kTokens);
        return {args.groups.data[found(own.group)], first_token, found(own.end),
                max(found(own.first) - first_token, 0)};
      }
      blocks_before_ = __shfl_sync(kWholeWarp, through, kWarp - 1);
    }
    return {};
  }

 private:
  int32_t first_ = 0;
  int32_t blocks_before_ = 0;
};

/// The blocks of a kernel that calls `take_shares`.
inline dim3 grid_of_shares(const Gpu& gpu, const LinearArgs& args, int32_t tokens, int32_t strips,
                           int32_t resident_blocks) {
  const int32_t shares = token_blocks_of(args, tokens) * divide_up(strips_of(args.weight), strips);
  return args.is_grouped() ? std::min(shares, resident_blocks * gpu.multiprocessors) : shares;
}

/// A block of tokens and one of strips.
struct Share {
  TokenBlock block;
  int32_t first_strip;
  /// Null once `block.end` is known.
  const int32_t* live = nullptr;

  /// Waits for the inputs. A plain product learns only then where its rows end.
  __device__ void await_rows() {
    if (live == nullptr) return;
    await_inputs();
    block.end = *live;
  }
};

/// Calls `work` with each of this block's shares. A plain product has one. A grouped one waits for
/// its inputs first, since they say which weights it takes.
template <int32_t kTokens, int32_t kStrips, int32_t kAlignment = 1, typename Work>
__device__ void take_shares(const LinearArgs& args, bool is_grouped, const Work& work) {
  if (is_grouped) await_inputs();
  SegmentWalk<kTokens, kAlignment> walk;
  for (int32_t index = blockIdx.x;; index += gridDim.x) {
    Share share;
    if (is_grouped) {
      const int32_t across = divide_up(strips_of(args.weight), kStrips);
      share = {walk.find(args, index / across), index % across * kStrips};
      if (share.block.is_idle()) return;
    } else {
      // Neighbouring blocks share their weights.
      const int32_t down = divide_up(args.rows.capacity, kTokens);
      share = {{args.weight.data, index % down * kTokens, args.rows.capacity},
               index / down * kStrips,
               args.rows.live};
    }
    __builtin_assume(__isGlobal(share.block.weights));
    work(share);
    if (!is_grouped) return;
    __syncthreads();
  }
}

}  // namespace reprise::cuda
