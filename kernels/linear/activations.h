#pragma once

// Which arithmetic the products of a device use, for each encoding of weights.

#include <array>
#include <cstdint>
#include <string_view>

#include "kernels/codecs/weight_encoding.h"

namespace reprise {

/// The form in which a product takes its input rows. The 8-bit forms have a scale for each block of
/// a row, so a row's result still depends on no other row.
enum class Activations : uint8_t { kBf16, kFp8, kInt8 };

std::string_view name_of(Activations activations);

/// The 8-bit form that can multiply this encoding, or kBf16 if none can.
Activations narrow_activations_of(WeightEncoding encoding);

/// The kinds of device for which "auto" has a choice of its own.
enum class ProductUnits : uint8_t { kPortableCpu, kVectorCpu, kPortableGpu, kHopper };

class ActivationTable {
 public:
  /// All products take bf16.
  ActivationTable() = default;
  /// `option` is "bf16", "fp8", "int8" or "auto". Empty stands for "bf16".
  ActivationTable(std::string_view option, ProductUnits units);

  Activations of(WeightEncoding encoding) const { return table_[static_cast<size_t>(encoding)]; }

 private:
  std::array<Activations, kWeightEncodingNames.size()> table_{};
};

}  // namespace reprise
