#pragma once

// One codec for each encoding, shared by the CPU and the GPU. A value has `kBits` of code, and each
// `kGroup` values, if that is not 0, share an fp16 scale that follows from their peak.

#include <cmath>

#include "kernels/kv/kv_format.h"
#include "kernels/support/fp16.h"

namespace reprise::kv {

/// Codes are packed eight values at a time.
inline constexpr int32_t kOctet = 8;

/// NaN stays, so that damaged weights still show in the logits.
REPRISE_ANYWHERE inline float bounded(float value, float largest) {
  return value > largest ? largest : value < -largest ? -largest : value;
}

/// No sum of a rotation overflows from values this large, and no codec holds a larger one.
inline constexpr float kLargestToRotate = 0x1p20F;

/// The larger in magnitude, or NaN. Ties go to the positive, so the order makes no difference.
REPRISE_ANYWHERE inline float peak_of(float a, float b) {
  return std::isnan(a) || fabsf(a) > fabsf(b) || (a == -b && a > 0) ? a : b;
}

REPRISE_ANYWHERE inline uint32_t nearest_code(float value, float scale, int32_t zero,
                                              int32_t last) {
  const float code = (fabsf(scale) > 0 ? rintf(value / scale) : 0) + static_cast<float>(zero);
  return static_cast<uint32_t>(fminf(fmaxf(code, 0), static_cast<float>(last)));
}

// Every codec's kLargest decodes to a finite fp16, which is what a GPU's products take.

struct Bf16Codec {
  static constexpr int32_t kBits = 16;
  static constexpr int32_t kGroup = 0;
  static constexpr float kLargest = 65280;

  REPRISE_ANYWHERE static uint32_t code_of(float value, float) { return to_bf16(value).bits; }
  static float value_of(uint32_t code, float) {
    return to_float(Bf16{static_cast<uint16_t>(code)});
  }
};

struct Fp16Codec {
  static constexpr int32_t kBits = 16;
  static constexpr int32_t kGroup = 0;
  static constexpr float kLargest = 65504;

  REPRISE_ANYWHERE static uint32_t code_of(float value, float) { return to_fp16(value).bits; }
  static float value_of(uint32_t code, float) {
    return to_float(Fp16{static_cast<uint16_t>(code)});
  }
};

struct Int8Codec {
  static constexpr int32_t kBits = 8;
  static constexpr int32_t kGroup = 64;
  static constexpr int32_t kZero = 128;
  static constexpr float kLargest = 127 * 512;

  REPRISE_ANYWHERE static Fp16 scale_of(float peak) { return to_fp16(fabsf(peak) / 127); }
  REPRISE_ANYWHERE static uint32_t code_of(float value, float scale) {
    return nearest_code(bounded(value, 127 * scale), scale, kZero, 255);
  }
  static float value_of(uint32_t code, float scale) {
    return static_cast<float>(static_cast<int32_t>(code) - kZero) * scale;
  }
};

struct Q4Codec {
  static constexpr int32_t kBits = 4;
  static constexpr int32_t kGroup = 32;
  static constexpr int32_t kZero = 8;
  static constexpr float kLargest = 65504;

  REPRISE_ANYWHERE static Fp16 scale_of(float peak) { return to_fp16(peak / -8); }
  REPRISE_ANYWHERE static uint32_t code_of(float value, float scale) {
    return nearest_code(value, scale, kZero, 15);
  }
  static float value_of(uint32_t code, float scale) {
    return static_cast<float>(static_cast<int32_t>(code) - kZero) * scale;
  }
};

template <typename Action>
REPRISE_ANYWHERE auto with_codec(KvEncoding encoding, const Action& action) {
  if (encoding == KvEncoding::kBf16) return action(Bf16Codec());
  if (encoding == KvEncoding::kFp16) return action(Fp16Codec());
  if (encoding == KvEncoding::kRotatedQ4) return action(Q4Codec());
  return action(Int8Codec());
}

/// The codes of eight values.
template <typename Codec>
struct alignas(Codec::kBits) Octet {
  uint32_t words[Codec::kBits / 4];

  /// Values 2i and 2i + 1 of four bits lie 16 apart, where one mask makes a pair of halves of them.
  REPRISE_ANYWHERE static constexpr int32_t bit_of(int32_t index) {
    return Codec::kBits == 4 ? index / 2 * 4 + index % 2 * 16 : index * Codec::kBits;
  }

  REPRISE_ANYWHERE static Octet of(const float* values, float scale) {
    Octet octet{};
    for (int32_t i = 0; i < kOctet; ++i)
      octet.words[bit_of(i) / 32] |= Codec::code_of(values[i], scale) << bit_of(i) % 32;
    return octet;
  }

  float value(int32_t index, float scale) const {
    return Codec::value_of(
        words[bit_of(index) / 32] >> bit_of(index) % 32 & ((1U << Codec::kBits) - 1), scale);
  }
};

}  // namespace reprise::kv
