#pragma once

// The schema lists the packed encodings in the kernels' order.

#include "kernels/codecs/weight_encoding.h"
#include "runtime/program/program_generated.h"

namespace reprise {

/// For an rpx::Encoding or an rpx::StoredType. Whatever is not packed gives kBf16.
template <typename Listed>
constexpr WeightEncoding weight_encoding_of(Listed listed) {
  if (listed < Listed::Q8_0 || listed > Listed::IQ4_XS) return WeightEncoding::kBf16;
  return static_cast<WeightEncoding>(static_cast<int>(listed) - static_cast<int>(Listed::Q8_0) + 1);
}

template <typename Listed>
constexpr Listed listed_as(WeightEncoding encoding) {
  if (encoding == WeightEncoding::kBf16) return Listed::Bf16;
  return static_cast<Listed>(static_cast<int>(Listed::Q8_0) + static_cast<int>(encoding) - 1);
}

static_assert(listed_as<rpx::Encoding>(WeightEncoding::kIq4Xs) == rpx::Encoding::IQ4_XS);
static_assert(listed_as<rpx::StoredType>(WeightEncoding::kIq4Xs) == rpx::StoredType::IQ4_XS);

/// Of a matrix's first half, and of its second.
inline std::array<WeightEncoding, 2> encodings_of(const rpx::Weight& matrix) {
  return {weight_encoding_of(matrix.encoding()),
          weight_encoding_of(matrix.up_encoding().value_or(matrix.encoding()))};
}

}  // namespace reprise
