// Chooses the form of a product with packed weights.

#include "kernels/linear/cuda/packed_relay.cuh"
#include "kernels/linear/cuda/packed_solo.cuh"
#include "kernels/linear/cuda/packed_tiles.cuh"
#include "kernels/linear/linear.h"
#include "kernels/linear/linear_cuda.h"

namespace reprise::cuda {
namespace {

/// On Hopper blocks start where there is room while the kernel before them still runs, and would
/// crowd on the multiprocessors that it leaves first. Asking for more memory spreads them out.
size_t spread(const Gpu& gpu, size_t shared_bytes, int32_t blocks) {
  const int32_t each = divide_up(blocks, gpu.multiprocessors);
  if (!gpu.hopper || each > 2) return shared_bytes;
  return std::max(shared_bytes, kHopperSharedBytes / (each + 1) + 1024);
}

/// False if the tokens do not fit in shared memory.
bool try_solo(const Gpu& gpu, const LinearArgs& args) {
  const int32_t warps =
      std::min(divide_up(strips_of(args.weight), gpu.multiprocessors), solo::kMostWarps);
  const size_t bytes = solo::shared_bytes(args, warps);
  const bool has_codebook = form_of(args.weight.encoding).codes.has_codebook();
  const size_t room = gpu.hopper ? kHopperSharedBytes - (has_codebook ? sizeof(SharedCodebook) : 0)
                                 : kPortableSharedBytes;
  if (bytes > room) return false;
  with_form(args.weight.encoding, [&]<WeightEncoding kEncoding>() {
    enqueue(gpu, args.rows.capacity <= 8 ? solo::linear<kEncoding, 1> : solo::linear<kEncoding, 2>,
            {dim3(gpu.multiprocessors), warps * kWarp, spread(gpu, bytes, gpu.multiprocessors)},
            PackedProduct(args));
  });
  return true;
}

void launch_relay(const Gpu& gpu, const LinearArgs& args) {
  const dim3 grid = grid_of_shares(gpu, args, relay::kTokens, 1, 2 * relay::kResidentBlocks);
  with_form(args.weight.encoding, [&]<WeightEncoding kEncoding>() {
    enqueue(
        gpu, args.is_grouped() ? relay::linear<kEncoding, true> : relay::linear<kEncoding, false>,
        {grid, relay::kThreads, spread(gpu, sizeof(relay::Shared), static_cast<int32_t>(grid.x))},
        PackedProduct(args));
  });
}

void launch_tiles(const Gpu& gpu, const LinearArgs& args) {
  const dim3 grid =
      grid_of_shares(gpu, args, tiles::kTokens, tiles::kStrips, 2 * tiles::kResidentBlocks);
  with_form(args.weight.encoding, [&]<WeightEncoding kEncoding>() {
    enqueue(gpu, tiles::linear<kEncoding>, {grid, tiles::kThreads, sizeof(tiles::Shared)},
            PackedProduct(args));
  });
}

void launch_grouped(const Gpu& gpu, const LinearArgs& args) {
  if (gpu.hopper) return launch_packed_hopper(gpu, args);
  if (typical_rows(args) <= relay::kTokens) return launch_relay(gpu, args);
  launch_tiles(gpu, args);
}

}  // namespace

void launch_packed(const Gpu& gpu, const LinearArgs& args) {
  if (args.is_grouped()) return launch_grouped(gpu, args);
  const int32_t rows = args.rows.capacity;
  // A relay decodes the weights again for each 16 tokens, but spreads a narrow matrix over four
  // times the warps.
  const bool is_narrow = strips_of(args.weight) < 4 * gpu.multiprocessors;
  if (!is_narrow && rows <= solo::kMostTokens && try_solo(gpu, args)) return;
  if (gpu.hopper && rows > 8) return launch_packed_hopper(gpu, args);
  if (rows <= (is_narrow ? 4 : 1) * relay::kTokens) return launch_relay(gpu, args);
  launch_tiles(gpu, args);
}

}  // namespace reprise::cuda
