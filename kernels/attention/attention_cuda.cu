#include <algorithm>

#include "kernels/attention/cuda/splits.cuh"
#include "kernels/attention/cuda/tiles_hopper.cuh"
#include "kernels/device/cuda/forms.h"
#include "kernels/device/cuda/tensor_map.h"

namespace reprise::cuda {
namespace {

using attention::kThreads;

// The workspace is a SplitResult for each split and KV head, then the tiles' scratch.
template <int32_t kHead>
struct Forms {
  using Result = attention::SplitResult<kHead>;
  using Scratch = attention::Partial<kHead>::Stored;
  /// As many as 96 KB hold.
  static constexpr int32_t kStages = std::min(768 / kHead, 6);

  static int32_t blocks(const Gpu& gpu) { return 2 * gpu.multiprocessors; }
  static size_t results(const StepLimits& limits, const AttentionShape& shape) {
    return static_cast<size_t>(limits.splits) * shape.kv_heads;
  }

  static size_t workspace_bytes(const Gpu& gpu, const StepLimits& limits,
                                const AttentionShape& shape) {
    return results(limits, shape) * sizeof(Result) +
           blocks(gpu) * kThreads / kWarp * sizeof(Scratch);
  }

  template <int32_t kRing, bool kOnHopper>
  static void launch_splits(const Gpu& gpu, const attention::PagedArgs& paged,
                            int32_t most_blocks) {
    const AttentionArgs& args = paged.args;
    enqueue(gpu, attention::attend_splits<kHead, kRing, kOnHopper>,
            {dim3(std::min<size_t>(results(args.step.limits, args.shape), most_blocks)), kThreads,
             sizeof(attention::SplitShared<kHead, kRing>)},
            paged, reinterpret_cast<Result*>(args.workspace));
  }

  // Tiles go first, because splits merge what the shared ones leave.
  static void launch(const Gpu& gpu, const AttentionArgs& args) {
    auto* scratch = reinterpret_cast<Scratch*>(reinterpret_cast<Result*>(args.workspace) +
                                               results(args.step.limits, args.shape));
    if (gpu.hopper) return launch_hopper(gpu, args, scratch);
    if (!args.step.decode_only) {
      enqueue(gpu, attention::attend_tiles<kHead>,
              {dim3(blocks(gpu)), kThreads, sizeof(attention::TileShared<kHead>)}, args, scratch);
    }
    launch_splits<kStages, false>(gpu, {.args = args}, blocks(gpu));
  }

  static void launch_hopper(const Gpu& gpu, const AttentionArgs& args, Scratch* scratch) {
    namespace form = attention::hopper;
    const attention::PagedArgs paged{
        tile_map_of(args.pages.base, {{64, 64},
                                      {kPageRows, kPageRows, kHead * sizeof(Bf16)},
                                      {kHead / 64, kHead / 64, 64 * sizeof(Bf16)},
                                      {uint64_t{1} << 31, 1, kBlockUnit}}),
        args};
    if (!args.step.decode_only) {
      enqueue(gpu, form::attend_tiles<kHead>,
              {dim3(gpu.multiprocessors), form::kBlockThreads, sizeof(form::Shared<kHead>)}, paged,
              scratch);
    }
    // With few runs each block has a multiprocessor to itself, and the latency of its loads
    // decides.
    if (args.step.bucket <= 8)
      return launch_splits<2 * kStages, true>(gpu, paged, gpu.multiprocessors);
    launch_splits<kStages, true>(gpu, paged, blocks(gpu));
  }
};

template <typename Action>
auto with_forms(const AttentionShape& shape, const Action& action) {
  if (shape.head_size == 64) return action(Forms<64>());
  if (shape.head_size == 128) return action(Forms<128>());
  return action(Forms<256>());
}

}  // namespace

size_t attention_workspace_bytes(const Gpu& gpu, const StepLimits& limits,
                                 const AttentionShape& shape) {
  if (shape.kv_heads == 0) return 0;
  return with_forms(shape, [&](auto forms) { return forms.workspace_bytes(gpu, limits, shape); });
}

void launch(const Gpu& gpu, const AttentionArgs& args) {
  with_forms(args.shape, [&](auto forms) { forms.launch(gpu, args); });
}

}  // namespace reprise::cuda
