#include "kernels/device/cuda/tensor_map.h"

#include <vector>

#include <cudaTypedefs.h>

#include "kernels/device/cuda/gpu.h"

namespace reprise::cuda {

CUtensorMap map_of(const void* data, CUtensorMapDataType type, CUtensorMapSwizzle swizzle,
                   std::initializer_list<TensorAxis> axes) {
  // Found at run time, so that the program starts where there is no driver.
  static const auto encode = [] {
    void* function = nullptr;
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                           cudaEnableDefault),
          "find the tensor map encoder");
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
  }();
  std::vector<cuuint64_t> extents;
  std::vector<cuuint64_t> pitches;
  std::vector<cuuint32_t> box;
  for (const TensorAxis& axis : axes) {
    extents.push_back(axis.extent);
    pitches.push_back(axis.pitch_bytes);
    box.push_back(axis.box);
  }
  const std::vector<cuuint32_t> every_element(axes.size(), 1);
  CUtensorMap map;
  const CUresult status =
      encode(&map, type, axes.size(), const_cast<void*>(data), extents.data(), pitches.data() + 1,
             box.data(), every_element.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
             CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  check(static_cast<cudaError_t>(status), "encode a tensor map");
  return map;
}

}  // namespace reprise::cuda
