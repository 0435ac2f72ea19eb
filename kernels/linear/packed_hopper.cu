// Chooses a blocking for the Hopper packed product.

#include <algorithm>

#include "kernels/device/cuda/tensor_map.h"
#include "kernels/linear/cuda/packed_hopper.cuh"
#include "kernels/linear/linear.h"
#include "kernels/linear/linear_cuda.h"

namespace reprise::cuda {
namespace {

struct Blocking {
  int32_t tokens;
  /// Warpgroups that multiply.
  int32_t groups;

  int32_t strips() const { return 4 * groups; }
  int32_t pieces(const LinearArgs& args, int32_t token_blocks) const {
    return token_blocks * divide_up(strips_of(args.weight), strips());
  }
  /// Nanoseconds for each tile of columns, as on an H100. Products hide little of the decoding.
  int64_t cost(const Gpu& gpu, const LinearArgs& args, int32_t token_blocks) const {
    return int64_t{divide_up(pieces(args, token_blocks), gpu.multiprocessors)} *
           (140 + groups * (75 + 3 * tokens / 4));
  }
};

constexpr Blocking kBlockings[] = {{32, 1},  {32, 2},  {32, 3},  {64, 1},  {64, 2}, {64, 3},
                                   {128, 1}, {128, 2}, {128, 3}, {256, 1}, {256, 2}};

template <int32_t kTokens>
void launch_as(const Gpu& gpu, const LinearArgs& args, Blocking blocking) {
  const CUtensorMap x = tile_map_of(
      args.x.data,
      {{static_cast<uint64_t>(args.x.width), kTileColumns},
       {static_cast<uint64_t>(args.rows.capacity), kTokens, args.x.pitch * sizeof(Bf16)}});
  // More than half of the memory, so that no two blocks share a multiprocessor.
  const LaunchShape shape{
      dim3(std::min(blocking.pieces(args, token_blocks_of(args, kTokens)), gpu.multiprocessors)),
      (blocking.groups + 1) * kWarpgroup,
      std::max(sizeof(packed_hopper::Shared<kTokens>), kHopperSharedBytes / 2 + 1024)};
  with_form(args.weight.encoding, [&]<WeightEncoding kEncoding>() {
    enqueue(gpu, packed_hopper::linear<kEncoding, kTokens>, shape,
            {x, PackedProduct(args), blocking.strips()});
  });
}

Blocking for_groups(const Gpu& gpu, const LinearArgs& args) {
  if (args.rows.capacity <= kLoneTokenSlots) {
    // A lone token runs in the least bucket. This takes the blocking that ends its experts soonest.
    const int32_t experts = divide_up(args.rows.capacity, kLeastBucket);
    return std::ranges::min({Blocking{32, 1}, Blocking{32, 2}}, {},
                            [&](Blocking each) { return each.cost(gpu, args, experts); });
  }
  // A segment seldom fills its last block, so a smaller one wastes less.
  const int32_t rows = typical_rows(args);
  return {rows <= 32 ? 32 : rows <= 64 ? 64 : rows <= 256 ? 128 : 256, 2};
}

}  // namespace

void launch_packed_hopper(const Gpu& gpu, const LinearArgs& args) {
  const auto cost = [&](Blocking each) {
    return each.cost(gpu, args, token_blocks_of(args, each.tokens));
  };
  const Blocking chosen =
      args.is_grouped() ? for_groups(gpu, args) : std::ranges::min(kBlockings, {}, cost);
  // Its blocks cover the whole capacity, and its tokens must stay in L2.
  constexpr int32_t kMostStagedRows = 256;
  if (!args.is_grouped() && args.rows.capacity <= kMostStagedRows &&
      staged_cost(gpu, args) < cost(chosen))
    return launch_staged(gpu, args);
  if (chosen.tokens == 32) return launch_as<32>(gpu, args, chosen);
  if (chosen.tokens == 64) return launch_as<64>(gpu, args, chosen);
  if (chosen.tokens == 128) return launch_as<128>(gpu, args, chosen);
  launch_as<256>(gpu, args, chosen);
}

}  // namespace reprise::cuda
