// Chooses how a GPU shares out sparse attention.

#include <algorithm>

#include "kernels/attention/cuda/sparse.cuh"
#include "kernels/attention/sparse_cuda.h"

namespace reprise::cuda {
namespace {

template <typename Element, int32_t kHead>
struct SparseForm {
  static constexpr int32_t kStages = std::min(704 / kHead, 6);
  using Ring = std::conditional_t<attention::kIsCoded<Element>,
                                  attention::GatheringCodedRing<kHead, kStages>,
                                  attention::GatheringPlainRing<kHead, kStages>>;
  using Result = attention::SplitResult<kHead>;

  static int32_t blocks(const Gpu& gpu) { return 3 * gpu.multiprocessors; }
  static int32_t segments(const AttentionArgs& args) {
    return divide_up((args.picked.width + 1) * args.key_blocks.size - 1, attention::kSparseKeys);
  }

  static size_t workspace_bytes(const Gpu& gpu, const AttentionArgs& args) {
    return sizeof(Result) * blocks(gpu) * segments(args);
  }

  static void launch(const Gpu& gpu, const AttentionArgs& args) {
    const int32_t heads = args.step.bucket * args.shape.kv_heads;
    const bool shares_rows = heads < blocks(gpu);
    enqueue(gpu, attention::attend_sparse<kHead, Ring>,
            {dim3(std::min(heads * segments(args), blocks(gpu))), attention::kThreads,
             sizeof(typename Ring::Shared)},
            {.args = args}, reinterpret_cast<Result*>(args.workspace), segments(args), shares_rows);
  }
};

}  // namespace

size_t sparse_workspace_bytes(const Gpu& gpu, const AttentionArgs& args) {
  return attention::with_form<SparseForm>(
      args.shape, [&](auto form) { return form.workspace_bytes(gpu, args); });
}

void launch_sparse(const Gpu& gpu, const AttentionArgs& args) {
  attention::with_form<SparseForm>(args.shape, [&](auto form) { form.launch(gpu, args); });
}

}  // namespace reprise::cuda
