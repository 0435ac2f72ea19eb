// Chooses a blocking for the Hopper product, and describes its operands to the copy engine.

#include <array>

#include <cudaTypedefs.h>

#include "kernels/device/cuda/forms.h"
#include "kernels/linear/linear_hopper.cuh"

namespace reprise::cuda {
namespace {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
__device__ bool built_for_hopper = true;
#else
__device__ bool built_for_hopper = false;
#endif

struct Plane {
  const void* data;
  CUtensorMapDataType type;
  std::array<cuuint64_t, 2> extent;
  cuuint64_t pitch_bytes;
  std::array<cuuint32_t, 2> box;
  CUtensorMapSwizzle swizzle;
};

CUtensorMap map_of(const Plane& plane) {
  // Found at run time, so that the program starts where there is no driver.
  static const auto encode = [] {
    void* function = nullptr;
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                           cudaEnableDefault),
          "find the tensor map encoder");
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
  }();
  constexpr std::array<cuuint32_t, 2> kEveryElement = {1, 1};
  CUtensorMap map;
  const CUresult status = encode(
      &map, plane.type, 2, const_cast<void*>(plane.data), plane.extent.data(), &plane.pitch_bytes,
      plane.box.data(), kEveryElement.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, plane.swizzle,
      CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  check(static_cast<cudaError_t>(status), "encode a tensor map");
  return map;
}

struct Choice {
  void (*kernel)(hopper::Product);
  int32_t tokens;
  int32_t outputs;
  int32_t threads;
  size_t shared_bytes;
  int32_t cluster;

  int32_t blocks(const LinearArgs& args) const {
    return round_up(divide_up(args.rows.capacity, tokens), cluster) *
           divide_up(args.weight.rows, outputs);
  }

  /// Cycles for each tile of columns. A block is bound by its tensor cores, by what they read from
  /// shared memory, or by what it loads from L2.
  int64_t cost(const Gpu& gpu, const LinearArgs& args) const {
    const int32_t products = tokens * outputs / 32;
    const int32_t reads = tokens / hopper::kGroupTokens * (hopper::kGroupTokens + outputs);
    const int32_t loads = (tokens + outputs / cluster) * 7 / 2;
    return int64_t{divide_up(blocks(args), gpu.multiprocessors)} *
           std::max({products, reads, loads});
  }
};

template <int32_t kGroups, int32_t kOutputs>
Choice choice(int32_t cluster) {
  using B = hopper::Blocking<kGroups, kOutputs>;
  return {hopper::linear<B>,          B::kTokens, kOutputs, B::kThreads,
          sizeof(typename B::Shared), cluster};
}

Choice cheapest(const Gpu& gpu, const LinearArgs& args) {
  const std::array choices = {choice<2, 256>(1), choice<2, 256>(2), choice<2, 128>(1),
                              choice<2, 128>(2), choice<2, 64>(1),  choice<1, 256>(1),
                              choice<1, 128>(1), choice<1, 128>(2), choice<1, 64>(1),
                              choice<1, 64>(2),  choice<1, 32>(1)};
  return *std::min_element(choices.begin(), choices.end(), [&](const Choice& a, const Choice& b) {
    return a.cost(gpu, args) < b.cost(gpu, args);
  });
}

}  // namespace

cudaError_t find_hopper_code(bool& found) {
  return cudaMemcpyFromSymbol(&found, built_for_hopper, sizeof(found));
}

void launch_hopper(const Gpu& gpu, const LinearArgs& args) {
  const Choice chosen = cheapest(gpu, args);
  const auto tiles = static_cast<cuuint64_t>(tiles_per_strip(args.weight));
  const Plane x{
      args.x.data,
      CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
      {static_cast<cuuint64_t>(args.x.width), static_cast<cuuint64_t>(args.rows.capacity)},
      args.x.pitch * sizeof(Bf16),
      {kTileColumns, static_cast<cuuint32_t>(chosen.tokens)},
      CU_TENSOR_MAP_SWIZZLE_128B};
  const Plane weights{
      args.weight.data,
      CU_TENSOR_MAP_DATA_TYPE_UINT64,
      {tiles * hopper::kTileWords, static_cast<cuuint64_t>(strips_of(args.weight))},
      tiles * sizeof(WeightTile),
      {hopper::kTileWords, static_cast<cuuint32_t>(chosen.outputs / kStripRows / chosen.cluster)},
      CU_TENSOR_MAP_SWIZZLE_NONE};
  const int32_t blocks =
      std::min(chosen.blocks(args), gpu.multiprocessors / chosen.cluster * chosen.cluster);
  enqueue(gpu, chosen.kernel, {dim3(blocks), chosen.threads, chosen.shared_bytes, chosen.cluster},
          {map_of(x), map_of(weights), args, chosen.cluster});
}

}  // namespace reprise::cuda
