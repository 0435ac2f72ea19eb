// Chooses a blocking for the staged packed product.

#include <algorithm>

#include "kernels/device/cuda/tensor_map.h"
#include "kernels/linear/cuda/packed_staged.cuh"
#include "kernels/linear/linear_cuda.h"

namespace reprise::cuda {
namespace {

int32_t pieces_of(const LinearArgs& args, int32_t strips) {
  return divide_up(args.rows.capacity, staged::kTokens) * divide_up(strips_of(args.weight), strips);
}

/// Nanoseconds for each tile of columns, as on an H100.
int64_t cost(const Gpu& gpu, const LinearArgs& args, int32_t strips) {
  return int64_t{divide_up(pieces_of(args, strips), gpu.multiprocessors)} * (50 + 45 * strips);
}

int32_t cheapest_strips(const Gpu& gpu, const LinearArgs& args) {
  return cost(gpu, args, 2) <= cost(gpu, args, 4) ? 2 : 4;
}

}  // namespace

int64_t staged_cost(const Gpu& gpu, const LinearArgs& args) {
  return cost(gpu, args, cheapest_strips(gpu, args));
}

void launch_staged(const Gpu& gpu, const LinearArgs& args) {
  const int32_t strips = cheapest_strips(gpu, args);
  const int32_t box_tokens = std::min(args.rows.capacity, staged::kTokens);
  const CUtensorMap x =
      tile_map_of(args.x.data, {{static_cast<uint64_t>(args.x.width), kTileColumns},
                                {static_cast<uint64_t>(args.rows.capacity),
                                 static_cast<uint32_t>(box_tokens), args.x.pitch * sizeof(Bf16)}});
  const int32_t pieces = pieces_of(args, strips);
  enqueue(gpu, staged::linear,
          {dim3(std::min(pieces, gpu.multiprocessors)), staged::kThreads, sizeof(staged::Shared)},
          {x, box_tokens, PackedProduct(args), first_of_form(args.weight.encoding),
           form_of(args.weight.encoding).codes.codebook, strips,
           divide_up(args.rows.capacity, staged::kTokens), pieces});
}

}  // namespace reprise::cuda
