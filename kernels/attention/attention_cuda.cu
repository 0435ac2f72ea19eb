#include <algorithm>

#include "kernels/attention/cuda/splits.cuh"
#include "kernels/attention/cuda/tiles.cuh"
#include "kernels/device/cuda/forms.h"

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

  static void launch(const Gpu& gpu, const AttentionArgs& args) {
    auto* first = reinterpret_cast<Result*>(args.workspace);
    const size_t count = results(args.step.limits, args.shape);
    enqueue(gpu, attention::attend_splits<kHead, kStages>,
            {dim3(std::min<size_t>(count, blocks(gpu))), kThreads,
             sizeof(attention::SplitShared<kHead, kStages>)},
            args, first);
    if (args.step.decode_only) return;
    enqueue(gpu, attention::attend_tiles<kHead>,
            {dim3(blocks(gpu)), kThreads, sizeof(attention::TileShared<kHead>)}, args,
            reinterpret_cast<Scratch*>(first + count));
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
