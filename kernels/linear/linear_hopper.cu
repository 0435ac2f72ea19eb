// Chooses a blocking for the Hopper product, and describes its operands to the copy engine.

#include <vector>

#include "kernels/device/cuda/tensor_map.h"
#include "kernels/linear/linear.h"
#include "kernels/linear/linear_cuda.h"
#include "kernels/linear/linear_hopper.cuh"

namespace reprise::cuda {
namespace {

__device__ bool built_for_hopper = kIsHopperCode;

struct Choice {
  void (*kernel)(hopper::Product);
  int32_t tokens;
  int32_t outputs;
  int32_t threads;
  size_t shared_bytes;
  int32_t cluster;

  int32_t blocks(const LinearArgs& args) const {
    return round_up(token_blocks_of(args, tokens), cluster) * divide_up(args.weight.rows, outputs);
  }

  /// Cycles for each tile of columns. A block is bound by its tensor cores, by what they read from
  /// shared memory, or by what it loads from L2.
  int64_t cost(const Gpu& gpu, const LinearArgs& args) const {
    const int32_t products = tokens * outputs / 32;
    const int32_t reads = tokens / hopper::kGroupTokens * (hopper::kGroupTokens + outputs);
    const int32_t loads = (tokens + outputs / cluster) * 3;
    return int64_t{divide_up(blocks(args), gpu.multiprocessors)} *
           std::max({products, reads, loads});
  }
};

template <typename B>
Choice choice_of(int32_t cluster) {
  return {hopper::linear<B>,          B::kTokens, B::kOutputs, B::kThreads,
          sizeof(typename B::Shared), cluster};
}

template <int32_t kGroups, int32_t... kOutputs>
void add_choices(std::vector<Choice>& choices) {
  const auto add = [&]<typename B>(B) {
    for (const int32_t cluster : {1, 2}) choices.push_back(choice_of<B>(cluster));
  };
  (add(hopper::Blocking<kGroups, kOutputs>()), ...);
}

Choice cheapest(const Gpu& gpu, const LinearArgs& args) {
  if (args.is_grouped()) {
    // A lone token's experts must reach every multiprocessor.
    if (args.rows.capacity <= kLoneTokenSlots) return choice_of<hopper::Blocking<1, 64>>(1);
    return typical_rows(args) <= 2 * hopper::kGroupTokens ? choice_of<hopper::Blocking<1, 256>>(1)
                                                          : choice_of<hopper::Blocking<2, 256>>(1);
  }
  std::vector<Choice> choices;
  add_choices<2, 256, 192, 128, 96, 64>(choices);
  add_choices<1, 256, 192, 128, 96, 64, 32>(choices);
  std::erase_if(choices, [&](const Choice& each) {
    return each.cluster > 1 && args.rows.capacity <= each.tokens;
  });
  return *std::ranges::min_element(choices, {},
                                   [&](const Choice& each) { return each.cost(gpu, args); });
}

}  // namespace

cudaError_t find_hopper_code(bool& found) {
  return cudaMemcpyFromSymbol(&found, built_for_hopper, sizeof(found));
}

void launch_hopper(const Gpu& gpu, const LinearArgs& args) {
  const Choice chosen = cheapest(gpu, args);
  const auto tiles = static_cast<uint64_t>(tiles_per_strip(args.weight));
  // The copy engine is slow to fill rows past the end with zeros.
  const int32_t box_tokens = std::min(chosen.tokens, args.rows.capacity);
  const CUtensorMap x =
      tile_map_of(args.x.data, {{static_cast<uint64_t>(args.x.width), kTileColumns},
                                {static_cast<uint64_t>(args.rows.capacity),
                                 static_cast<uint32_t>(box_tokens), args.x.pitch * sizeof(Bf16)}});
  const CUtensorMap weights =
      map_of(args.weight.data, CU_TENSOR_MAP_DATA_TYPE_UINT64, CU_TENSOR_MAP_SWIZZLE_NONE,
             {{tiles * hopper::kTileWords, hopper::kTileWords},
              {static_cast<uint64_t>(strips_of(args.weight)),
               static_cast<uint32_t>(chosen.outputs / kStripRows / chosen.cluster),
               tiles * sizeof(WeightTile)},
              kGroupAxis});
  const int32_t blocks =
      std::min(chosen.blocks(args), gpu.multiprocessors / chosen.cluster * chosen.cluster);
  enqueue(gpu, chosen.kernel, {dim3(blocks), chosen.threads, chosen.shared_bytes, chosen.cluster},
          {x, weights, args, chosen.cluster, box_tokens});
}

}  // namespace reprise::cuda
