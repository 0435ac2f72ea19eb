// Quantises a product's input to FP8, chooses a blocking, and describes the operands to the copy
// engine.

#include <vector>

#include "kernels/device/cuda/tensor_map.h"
#include "kernels/linear/cuda/fp8_product.cuh"
#include "kernels/linear/linear_cuda.h"

namespace reprise::cuda {
namespace {

using namespace fp8_product;

struct Choice {
  void (*kernel)(Product);
  int32_t tokens;
  int32_t outputs;
  int32_t threads;
  size_t shared_bytes;
  int32_t cluster;

  int32_t blocks(const LinearArgs& args) const {
    return round_up(token_blocks_of(args, tokens), cluster) * divide_up(args.weight.rows, outputs);
  }

  /// Cycles for each block of columns: of the tensor cores, of a warpgroup that waits for its sums
  /// and scales them, or of the loads from L2.
  int64_t cost(const Gpu& gpu, const LinearArgs& args) const {
    const int32_t passes = outputs / 64 / (threads / kWarpgroup - 1);
    return int64_t{divide_up(blocks(args), gpu.multiprocessors)} *
           std::max({tokens * outputs / 32, passes * (160 + 3 * tokens),
                     (tokens + outputs / cluster) * 3});
  }
};

template <typename... B>
Choice cheapest(const Gpu& gpu, const LinearArgs& args) {
  std::vector<Choice> choices;
  for (const int32_t cluster : {1, 2}) {
    (choices.push_back(
         {linear<B>, B::kTokens, B::kOutputs, B::kThreads, sizeof(typename B::Shared), cluster}),
     ...);
  }
  std::erase_if(choices, [&](const Choice& each) {
    return each.cluster > 1 && (args.is_grouped() || args.rows.capacity <= each.tokens);
  });
  return *std::ranges::min_element(choices, {},
                                   [&](const Choice& each) { return each.cost(gpu, args); });
}

}  // namespace

size_t fp8_workspace_bytes(const LinearArgs& args) { return Tokens(args).bytes; }

void launch_fp8(const Gpu& gpu, const LinearArgs& args) {
  const Tokens tokens(args);
  const int64_t threads = int64_t{args.rows.capacity} * args.x.width / kThreadColumns;
  enqueue(gpu, quantise, {dim3(divide_up<int64_t>(threads, kQuantiseThreads)), kQuantiseThreads},
          args.x, args.rows.live, tokens);

  const Choice chosen =
      cheapest<Blocking<1, 1, 8>, Blocking<1, 1, 32>, Blocking<2, 1, 32>, Blocking<3, 1, 64>,
               Blocking<2, 1, 64>, Blocking<2, 1, 128>, Blocking<2, 2, 128>>(gpu, args);
  const PackedProduct packed(args);
  const auto columns = static_cast<uint64_t>(args.weight.columns);
  const uint64_t blocks = columns / kBlockColumns;
  const TensorAxis strips = {static_cast<uint64_t>(strips_of(args.weight)),
                             static_cast<uint32_t>(chosen.outputs / kStripRows / chosen.cluster),
                             packed.layout.band_words * sizeof(uint32_t)};
  const uint32_t* words = packed.layout.band(args.weight, 0);
  const Product product{
      map_of(tokens.codes(), CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_SWIZZLE_128B,
             {{columns, kBlockColumns},
              {static_cast<uint64_t>(args.rows.capacity), static_cast<uint32_t>(chosen.tokens),
               columns}}),
      map_of(words + packed.layout.first_code, CU_TENSOR_MAP_DATA_TYPE_UINT64,
             CU_TENSOR_MAP_SWIZZLE_NONE, {{blocks * kStripWords, kStripWords}, strips, kGroupAxis}),
      map_of(words, CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_SWIZZLE_NONE,
             {{blocks * kStripRows, kStripRows}, strips, kGroupAxis}),
      tokens,
      packed,
      chosen.cluster};
  const dim3 grid(
      std::min(chosen.blocks(args), gpu.multiprocessors / chosen.cluster * chosen.cluster));
  enqueue(gpu, chosen.kernel, {grid, chosen.threads, chosen.shared_bytes, chosen.cluster}, product);
}

}  // namespace reprise::cuda
