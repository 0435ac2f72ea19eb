#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "kernels/support/bf16.h"

namespace reprise {

/// How a matrix's values are held. All but bf16 are *packed*: they are GGUF's block types.
enum class WeightEncoding : uint8_t {
  kBf16,
  kQ8_0,
  kQ4_0,
  kQ4_1,
  kQ5_0,
  kQ5_1,
  kQ2K,
  kQ3K,
  kQ4K,
  kQ5K,
  kQ6K,
  kIq4Nl,
  kIq4Xs,
};

inline constexpr std::array<std::string_view, 13> kWeightEncodingNames = {
    "bf16", "q8_0", "q4_0", "q4_1", "q5_0",   "q5_1",  "q2_k",
    "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs"};

constexpr std::string_view name_of(WeightEncoding encoding) {
  return kWeightEncodingNames[static_cast<size_t>(encoding)];
}

/// In either case: GGUF writes "Q4_K".
constexpr std::optional<WeightEncoding> weight_encoding_named(std::string_view name) {
  for (size_t index = 0; index < kWeightEncodingNames.size(); ++index) {
    const std::string_view known = kWeightEncodingNames[index];
    bool is_same = known.size() == name.size();
    for (size_t i = 0; is_same && i < name.size(); ++i)
      is_same = known[i] == (name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
    if (is_same) return static_cast<WeightEncoding>(index);
  }
  return std::nullopt;
}

/// Packed values are decoded this many columns of a row at a time.
inline constexpr int32_t kPackedColumns = 64;

/// A packed value is scale · (code − zero) + minimum. Each group of columns has its own scale and
/// minimum: an fp16 of its block, which in a block of 256 is multiplied by a small *factor*.
struct Codec {
  int32_t block_columns = 1;
  int32_t block_bytes = sizeof(Bf16);
  /// Where a block has its fp16 scale. The fp16 minimum follows it.
  int32_t scale_byte = 0;
  /// A code is split into planes whose widths are powers of two.
  int32_t low_bits = 0;
  int32_t high_bits = 0;
  int32_t zero = 0;
  bool has_minimum = false;
  /// A code picks one of 16 uneven levels, which stands in for it.
  bool has_levels = false;
  int32_t group_columns = 32;
  int32_t factor_bits = 0;
  int32_t factor_zero = 0;

  REPRISE_ANYWHERE constexpr int32_t code_bits() const { return low_bits + high_bits; }
  /// In 64 columns.
  REPRISE_ANYWHERE constexpr int32_t groups() const { return kPackedColumns / group_columns; }
  /// What 64 columns need besides their block's scale and minimum. See ScaleBits.
  REPRISE_ANYWHERE constexpr int32_t own_bits() const {
    if (factor_bits == 0) return has_minimum ? 32 : 0;
    return groups() * factor_bits * (has_minimum ? 2 : 1);
  }
  REPRISE_ANYWHERE constexpr int32_t shared_bits() const {
    return factor_bits == 0 || has_minimum ? 32 : 16;
  }
  /// In a file, and in what `Device::store_rows` takes.
  REPRISE_ANYWHERE constexpr int64_t row_bytes(int64_t columns) const {
    return columns / block_columns * block_bytes;
  }
};

REPRISE_ANYWHERE constexpr Codec codec_of(WeightEncoding encoding) {
  using enum WeightEncoding;
  // clang-format off
  switch (encoding) {
    //                 columns bytes scale low high zero minimum levels group factor zero
    case kQ8_0:  return { 32,   34,    0,   8,  0, 128, false, false};
    case kQ4_0:  return { 32,   18,    0,   4,  0,   8, false, false};
    case kQ4_1:  return { 32,   20,    0,   4,  0,   0, true,  false};
    case kQ5_0:  return { 32,   22,    0,   4,  1,  16, false, false};
    case kQ5_1:  return { 32,   24,    0,   4,  1,   0, true,  false};
    case kIq4Nl: return { 32,   18,    0,   4,  0, 128, false, true};
    case kQ2K:   return {256,   84,   80,   2,  0,   0, true,  false,  16,   4,    0};
    case kQ3K:   return {256,  110,  108,   2,  1,   4, false, false,  16,   6,   32};
    case kQ4K:   return {256,  144,    0,   4,  0,   0, true,  false,  32,   6,    0};
    case kQ5K:   return {256,  176,    0,   4,  1,   0, true,  false,  32,   6,    0};
    case kQ6K:   return {256,  210,  208,   4,  2,  32, false, false,  16,   8,  128};
    case kIq4Xs: return {256,  136,    0,   4,  0, 128, false, true,   32,   6,   32};
    case kBf16:  break;
  }
  // clang-format on
  return {};
}

/// Calls `visit.template operator()<encoding>()`, for a packed encoding.
template <int32_t kIndex = 1, typename Visit>
void with_packed(WeightEncoding encoding, const Visit& visit) {
  constexpr auto kEncoding = static_cast<WeightEncoding>(kIndex);
  if (encoding == kEncoding) return visit.template operator()<kEncoding>();
  if constexpr (kEncoding != WeightEncoding::kIq4Xs) with_packed<kIndex + 1>(encoding, visit);
}

}  // namespace reprise
