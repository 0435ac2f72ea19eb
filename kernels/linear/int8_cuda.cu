// Quantises a product's input to int8, and chooses a blocking for it.

#include <algorithm>

#include "kernels/linear/cuda/int8_product.cuh"
#include "kernels/linear/linear_cuda.h"

namespace reprise::cuda {
namespace {

using int8_product::TokenTile;
using FewTokens = int8_product::Blocking<2, 1, 2, 4>;
using ManyTokens = int8_product::Blocking<4, 2, 8, 1>;

int32_t token_tiles(const LinearArgs& args) {
  return divide_up(args.rows.capacity, 8) * tiles_per_strip(args.weight);
}

template <typename B>
int32_t blocks_of(const LinearArgs& args) {
  return divide_up(strips_of(args.weight), B::kWarps * B::kStrips) *
         token_blocks_of(args, B::kTokens);
}

/// Instructions that a scheduler issues for each tile of columns. A lone warp leaves gaps.
template <typename B>
double cost(const Gpu& gpu, const LinearArgs& args) {
  const double warps_each = blocks_of<B>(args) * B::kWarps / (4.0 * gpu.multiprocessors);
  return std::max(warps_each, 1.5) * B::kStrips * (65 + 38 * B::kParts);
}

template <WeightEncoding kEncoding, typename B>
void launch_as(const Gpu& gpu, const LinearArgs& args) {
  using Shared = B::template Shared<form_of(kEncoding).scales.groups()>;
  enqueue(gpu, int8_product::linear<kEncoding, B>,
          {grid_of_shares(gpu, args, B::kTokens, B::kWarps * B::kStrips, 32 / B::kWarps),
           B::kThreads, sizeof(Shared)},
          PackedProduct(args));
}

}  // namespace

size_t int8_workspace_bytes(const LinearArgs& args) {
  const bool has_short_groups = form_of(args.weight.encoding).scales.groups() == 4;
  return token_tiles(args) * (has_short_groups ? sizeof(TokenTile<4>) : sizeof(TokenTile<2>));
}

void launch_int8(const Gpu& gpu, const LinearArgs& args) {
  with_form(args.weight.encoding, [&]<WeightEncoding kEncoding>() {
    if constexpr (!form_of(kEncoding).codes.is_e4m3) {
      constexpr int32_t kWarps = int8_product::kQuantiseWarps;
      enqueue(gpu, int8_product::quantise<form_of(kEncoding).scales.groups()>,
              {dim3(divide_up(token_tiles(args), kWarps)), kWarps * kWarp}, args);
      if (args.is_grouped() ? typical_rows(args) <= ManyTokens::kTokens
                            : cost<FewTokens>(gpu, args) <= cost<ManyTokens>(gpu, args))
        return launch_as<kEncoding, FewTokens>(gpu, args);
      launch_as<kEncoding, ManyTokens>(gpu, args);
    }
  });
}

}  // namespace reprise::cuda
