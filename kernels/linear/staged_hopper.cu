// Chooses a blocking for the staged packed product.

#include <algorithm>

#include "kernels/device/cuda/tensor_map.h"
#include "kernels/linear/cuda/packed_staged.cuh"
#include "kernels/linear/linear_cuda.h"

namespace reprise::cuda {
namespace {

using staged::Blocking;

constexpr Blocking kBlockings[] = {{1, 2}, {1, 4}, {1, 6}, {1, 12}, {2, 2}, {2, 4}, {2, 8}};

int32_t pieces_of(const LinearArgs& args, Blocking blocking) {
  return divide_up(args.rows.capacity, blocking.tokens()) *
         divide_up(strips_of(args.weight), blocking.strips);
}

/// A block is bound by what passes through shared memory, a row in each cycle, or by decoding.
int64_t cost(const Gpu& gpu, const LinearArgs& args, Blocking blocking) {
  const int32_t rows = 2 * blocking.tokens() + (blocking.groups + 1) * blocking.strips * kStripRows;
  return int64_t{divide_up(pieces_of(args, blocking), gpu.multiprocessors)} *
         std::max(rows, 54 * blocking.strips);
}

Blocking cheapest(const Gpu& gpu, const LinearArgs& args) {
  return std::ranges::min(kBlockings, {}, [&](Blocking each) { return cost(gpu, args, each); });
}

}  // namespace

int64_t staged_cost(const Gpu& gpu, const LinearArgs& args) {
  return cost(gpu, args, cheapest(gpu, args));
}

void launch_staged(const Gpu& gpu, const LinearArgs& args) {
  const Blocking blocking = cheapest(gpu, args);
  const CUtensorMap x =
      tile_map_of(args.x.data, {{static_cast<uint64_t>(args.x.width), kTileColumns},
                                {static_cast<uint64_t>(args.rows.capacity), staged::kGroupTokens,
                                 args.x.pitch * sizeof(Bf16)}});
  const int32_t pieces = pieces_of(args, blocking);
  enqueue(
      gpu, staged::linear,
      {dim3(std::min(pieces, gpu.multiprocessors)), staged::kWarps * kWarp, sizeof(staged::Shared)},
      {x, PackedProduct(args), first_of_form(args.weight.encoding), blocking,
       divide_up(args.rows.capacity, blocking.tokens()), pieces});
}

}  // namespace reprise::cuda
