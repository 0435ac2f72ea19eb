// Chooses the form of a product with packed weights.

#include "kernels/device/cuda/forms.h"
#include "kernels/linear/cuda/packed_relay.cuh"
#include "kernels/linear/cuda/packed_tiles.cuh"

namespace reprise::cuda {

void launch_packed(const Gpu& gpu, const LinearArgs& args) {
  const int32_t rows = args.rows.capacity;
  const int32_t strips = strips_of(args.weight);
  // A relay decodes the weights again for each 16 tokens, but spreads a narrow matrix over four
  // times the warps.
  const bool is_narrow = strips < 4 * gpu.multiprocessors;
  const bool relays = rows <= (is_narrow ? 4 : 1) * relay::kTokens;
  if (!relays && gpu.hopper) return launch_packed_hopper(gpu, args);
  with_packed(args.weight.encoding, [&]<WeightEncoding kEncoding>() {
    if (relays) {
      const dim3 grid(strips * divide_up(rows, relay::kTokens));
      enqueue(gpu, relay::linear<kEncoding>, {grid, relay::kThreads, sizeof(relay::Shared)},
              PackedProduct(args));
    } else {
      const dim3 grid(divide_up(strips, tiles::kStrips) * divide_up(rows, tiles::kTokens));
      enqueue(gpu, tiles::linear<kEncoding>, {grid, tiles::kThreads, sizeof(tiles::Shared)},
              PackedProduct(args));
    }
  });
}

}  // namespace reprise::cuda
