#pragma once

// Which tokens and which matrix a block takes, in a plain product or a grouped one.
//
// A grouped product is cut into *token blocks* like a plain one, but each segment begins a new one.
// Segment s begins block first / kTokens + s, which takes no sum over the segments before it. The
// blocks that this leaves between segments are idle.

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

/// Block `index` of a grouped product, whose first token is a multiple of `kAlignment`.
template <int32_t kTokens, int32_t kAlignment = 1>
__device__ TokenBlock grouped_block(const LinearArgs& args, int32_t index) {
  const Segment* segments = args.segments->segments();
  int32_t low = 0;
  int32_t high = args.segments->count;
  if (high == 0) return {};
  while (high - low > 1) {
    const int32_t middle = (low + high) / 2;
    (segments[middle].first / kTokens + middle <= index ? low : high) = middle;
  }
  const auto [group, first, end] = segments[low];
  const int32_t first_token =
      first / kAlignment * kAlignment + (index - first / kTokens - low) * kTokens;
  return {args.groups.data[group], first_token, end, max(first - first_token, 0)};
}

/// The work of one block in a grid that has one for each block of tokens and each of strips.
template <int32_t kTokens, int32_t kAlignment = 1>
class BlockShare {
 public:
  /// A grouped product waits for its inputs here, since they say which weights it takes.
  __device__ BlockShare(const LinearArgs& args, bool is_grouped)
      : live_(is_grouped ? nullptr : args.rows.live) {
    const int32_t token_blocks = token_blocks_of(args, kTokens);
    if (is_grouped) {
      // The blocks past the last segment are idle, and start last.
      const int32_t strip_blocks = gridDim.x / token_blocks;
      strip_block = blockIdx.x % strip_blocks;
      await_inputs();
      block = grouped_block<kTokens, kAlignment>(args, blockIdx.x / strip_blocks);
    } else {
      // Neighbouring blocks share their weights.
      strip_block = blockIdx.x / token_blocks;
      block = {args.weight.data, static_cast<int32_t>(blockIdx.x % token_blocks * kTokens),
               args.rows.capacity};
    }
  }

  /// Waits for the inputs. A plain product learns only then where its rows end.
  __device__ void await_rows() {
    if (live_ == nullptr) return;
    await_inputs();
    block.end = *live_;
  }

  int32_t strip_block;
  TokenBlock block;

 private:
  const int32_t* live_;
};

}  // namespace reprise::cuda
