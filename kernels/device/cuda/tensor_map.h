#pragma once

#include <initializer_list>

#include <cuda.h>

namespace reprise::cuda {

struct TensorAxis {
  uint64_t extent;
  /// Of one copy.
  uint32_t box;
  /// The first axis is dense, and has none.
  uint64_t pitch_bytes = 0;
};

/// Describes device memory to Hopper's copy engine, innermost axis first. Axes may overlap. What
/// lies past an extent reads as zeros.
CUtensorMap map_of(const void* data, CUtensorMapDataType type, CUtensorMapSwizzle swizzle,
                   std::initializer_list<TensorAxis> axes);

/// For bf16 that lands as Tile<rows, 64>.
inline CUtensorMap tile_map_of(const void* data, std::initializer_list<TensorAxis> axes) {
  return map_of(data, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, CU_TENSOR_MAP_SWIZZLE_128B, axes);
}

}  // namespace reprise::cuda
