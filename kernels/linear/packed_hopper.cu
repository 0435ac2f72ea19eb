// Chooses the tokens of a block for the Hopper packed product.

#include <algorithm>

#include "kernels/device/cuda/tensor_map.h"
#include "kernels/linear/cuda/packed_hopper.cuh"
#include "kernels/linear/linear.h"
#include "kernels/linear/linear_cuda.h"

namespace reprise::cuda {
namespace {

int32_t pieces_of(const LinearArgs& args, int32_t tokens) {
  return token_blocks_of(args, tokens) * divide_up(strips_of(args.weight), packed_hopper::kStrips);
}

/// Cycles for each tile of columns. A block is bound by its tensor cores, or by decoding: two warps
/// on each scheduler, with some 200 instructions each.
int64_t cost(const Gpu& gpu, const LinearArgs& args, int32_t tokens) {
  return int64_t{divide_up(pieces_of(args, tokens), gpu.multiprocessors)} *
         std::max(4 * tokens, 448);
}

template <int32_t kTokens>
void launch_as(const Gpu& gpu, const LinearArgs& args) {
  const CUtensorMap x = tile_map_of(
      args.x.data,
      {{static_cast<uint64_t>(args.x.width), kTileColumns},
       {static_cast<uint64_t>(args.rows.capacity), kTokens, args.x.pitch * sizeof(Bf16)}});
  const LaunchShape shape{dim3(std::min(pieces_of(args, kTokens), gpu.multiprocessors)),
                          packed_hopper::kThreads, sizeof(packed_hopper::Shared<kTokens>)};
  with_form(args.weight.encoding, [&]<WeightEncoding kEncoding>() {
    enqueue(gpu, packed_hopper::linear<kEncoding, kTokens>, shape, {x, PackedProduct(args)});
  });
}

}  // namespace

void launch_packed_hopper(const Gpu& gpu, const LinearArgs& args) {
  // A segment seldom fills its last block, so the smaller one wastes less.
  if (args.is_grouped()) return launch_as<128>(gpu, args);
  // Its blocks cover the whole capacity, and its tokens must stay in L2.
  constexpr int32_t kMostStagedRows = 1024;
  if (args.rows.capacity <= kMostStagedRows &&
      staged_cost(gpu, args) < std::min(cost(gpu, args, 128), cost(gpu, args, 256)))
    return launch_staged(gpu, args);
  if (cost(gpu, args, 256) <= cost(gpu, args, 128)) return launch_as<256>(gpu, args);
  launch_as<128>(gpu, args);
}

}  // namespace reprise::cuda
