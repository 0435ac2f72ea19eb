#include <algorithm>

#include "kernels/attention/attention.h"
#include "kernels/attention/cuda/splits.cuh"
#include "kernels/attention/cuda/tiles_hopper.cuh"
#include "kernels/attention/cuda/unrotate.cuh"
#include "kernels/attention/sparse_cuda.h"
#include "kernels/device/cuda/gpu.h"
#include "kernels/device/cuda/tensor_map.h"

namespace reprise::cuda {
namespace {

using attention::kThreads;

/// As many planes as 96 KB hold. Older cards need some of that for the block's other memory.
constexpr int32_t ring_stages(int32_t head, bool is_on_hopper) {
  return std::min((is_on_hopper ? 768 : 704) / head, 6);
}

// The workspace is a SplitResult for each split and KV head, then the tiles' scratch.
template <typename Element, int32_t kHead>
struct Forms {
  using Result = attention::SplitResult<kHead>;
  using Scratch = attention::Partial<kHead>::Stored;
  template <bool kOnHopper>
  using UsualRing =
      std::conditional_t<attention::kIsCoded<Element>,
                         attention::CodedRing<kHead, ring_stages(kHead, kOnHopper), kOnHopper>,
                         attention::PlainRing<kHead, ring_stages(kHead, kOnHopper), kOnHopper>>;

  static int32_t blocks(const Gpu& gpu) { return 2 * gpu.multiprocessors; }
  static size_t results(const StepLimits& limits, const AttentionShape& shape) {
    return static_cast<size_t>(limits.splits) * shape.kv_heads;
  }

  static size_t workspace_bytes(const Gpu& gpu, const StepLimits& limits,
                                const AttentionShape& shape) {
    return results(limits, shape) * sizeof(Result) +
           blocks(gpu) * kThreads / kWarp * sizeof(Scratch);
  }

  template <typename Ring>
  static void launch_splits(const Gpu& gpu, const attention::PagedArgs& paged,
                            int32_t most_blocks) {
    const AttentionArgs& args = paged.args;
    enqueue(gpu, attention::attend_splits<kHead, Ring>,
            {dim3(std::min<size_t>(results(args.step.limits, args.shape), most_blocks)), kThreads,
             sizeof(typename Ring::Shared)},
            paged, reinterpret_cast<Result*>(args.workspace));
  }

  // Tiles go first, because splits merge what the shared ones leave.
  static void launch(const Gpu& gpu, const AttentionArgs& args) {
    auto* scratch = reinterpret_cast<Scratch*>(reinterpret_cast<Result*>(args.workspace) +
                                               results(args.step.limits, args.shape));
    if (gpu.hopper) return launch_hopper(gpu, args, scratch);
    if (!args.step.decode_only) {
      enqueue(gpu, attention::attend_tiles<Element, kHead>,
              {dim3(blocks(gpu)), kThreads, sizeof(attention::TileShared<kHead>)}, args, scratch);
    }
    launch_splits<UsualRing<false>>(gpu, {.args = args}, blocks(gpu));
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
      enqueue(
          gpu, form::attend_tiles<Element, kHead>,
          {dim3(gpu.multiprocessors), form::kBlockThreads, sizeof(form::Shared<Element, kHead>)},
          paged, scratch);
    }
    if constexpr (!attention::kIsCoded<Element>) {
      // With few runs each block has a multiprocessor to itself, and the latency of its loads
      // decides. Coded ones stay two to a multiprocessor, and hide each other's decoding.
      if (args.step.bucket <= 8)
        return launch_splits<attention::PlainRing<kHead, 2 * ring_stages(kHead, true), true>>(
            gpu, paged, gpu.multiprocessors);
    }
    launch_splits<UsualRing<true>>(gpu, paged, blocks(gpu));
  }
};

}  // namespace

size_t workspace_bytes(const Gpu& gpu, const AttentionArgs& args) {
  if (args.picked.width > 0) return sparse_workspace_bytes(gpu, args);
  return attention::with_form<Forms>(args.shape, [&](auto forms) {
    return forms.workspace_bytes(gpu, args.step.limits, args.shape);
  });
}

void launch(const Gpu& gpu, const AttentionArgs& args) {
  const bool turns_back = is_rotated(args.shape.kv.values);
  AttentionArgs weighing = args;
  if (turns_back) weighing.gate = {};
  if (args.picked) {
    launch_sparse(gpu, weighing);
  } else {
    attention::with_form<Forms>(args.shape, [&](auto forms) { forms.launch(gpu, weighing); });
  }
  if (!turns_back) return;
  constexpr int32_t kWarps = attention::kUnrotateWarps;
  enqueue(gpu, attention::unrotate,
          {dim3(args.step.bucket, divide_up(args.shape.query_heads, kWarps)), kWarps * kWarp},
          args);
}

}  // namespace reprise::cuda
