// Chooses the form of the attention among an image's patches.

#include "kernels/device/cuda/gpu.h"
#include "kernels/patch_attention/cuda/attend.cuh"
#include "kernels/patch_attention/cuda/attend_hopper.cuh"

namespace reprise::cuda {
namespace {

template <int32_t kOctets>
void launch_as(const Gpu& gpu, const PatchAttentionArgs& args) {
  using namespace patch_attention;
  const dim3 grid(divide_up(args.rows.capacity, kQueries), args.y.width / args.head_size);
  if (!gpu.hopper) return enqueue(gpu, portable::attend<kOctets>, {grid, portable::kThreads}, args);
  enqueue(gpu, hopper::attend<kOctets>, {grid, hopper::kThreads, sizeof(hopper::Shared)}, args);
}

}  // namespace

void launch(const Gpu& gpu, const PatchAttentionArgs& args) {
  if (args.head_size <= 64) return launch_as<8>(gpu, args);
  if (args.head_size == 72) return launch_as<9>(gpu, args);
  launch_as<kMaxPatchHeadSize / 8>(gpu, args);
}

}  // namespace reprise::cuda
