#pragma once

// The arithmetic that turns codes into values, for every device. It works on lanes: one in a GPU
// thread, a vector's worth on a CPU. Every step but the last is exact and `multiply_add` is fused,
// so a value is rounded at most once, as by its format's own arithmetic, and is the same in every
// kernel. That holds for scales from 2^−100 to 2^100.

#include "kernels/codecs/one_lane.h"

namespace reprise {

/// Where four codes, one in each byte, are in a lane's planes. A lane has 8 such *quads* for 64
/// columns, in as many words as a code has bits: the low plane, then the high one.
struct QuadPlace {
  int32_t word;
  int32_t shift;
  /// Of the bits, once they are shifted down.
  uint32_t mask;

  REPRISE_INLINE constexpr QuadPlace(int32_t first_word, int32_t bits, int32_t quad)
      : word(first_word + quad * bits / 8),
        shift(quad * bits % 8),
        mask(((1U << bits) - 1) * 0x01010101) {}
};

inline constexpr int32_t kLaneQuads = 8;

template <WeightEncoding kEncoding, typename L>
struct Decoding {
  using Words = L::Words;
  using Floats = L::Floats;
  static constexpr CodeForm kCodes = form_of(kEncoding).codes;
  static constexpr ScaleForm kScales = form_of(kEncoding).scales;
  static constexpr int32_t kGroups = kScales.groups();
  static constexpr int32_t kGroupColumns = kScales.group_columns();

  // Converting an integer is slow. Put into a byte of this float, it is added to kFrameValue,
  // which `Scale::plus` takes off again. That is exact only for a short scale and a whole zero,
  // and a minimum could not do it without being rounded.
  static constexpr bool kIsFramed = kScales.is_short() && !kScales.has_minimum &&
                                    kCodes.zero == static_cast<int32_t>(kCodes.zero);
  static constexpr bool kFillsByte = kCodes.low_bits == 8 || kCodes.has_levels();
  static constexpr int32_t kFrameByte = kFillsByte ? 1 : 2;
  static constexpr uint32_t kFrame = kFillsByte ? 0x47000000 : 0x43000000;
  static constexpr float kFrameValue = !kIsFramed ? 0 : kFillsByte ? 32768 : 128;

  struct Scale {
    Floats times;
    Floats plus;
  };

  /// For `value`.
  REPRISE_INLINE static Scale scale(ScaleBits<Words> bits, int32_t group) {
    Scale result = integer_scale(bits, group, kFrameValue);
    if constexpr (kCodes.is_e4m3) return {result.times * (1 / L::kE4m3Unit), Floats{}};
    if constexpr (!kIsFramed) result.times *= 1 / L::kByteUnit;
    return result;
  }

  /// A value is times · (frame + code) + plus, with a code as `bytes` gives it.
  REPRISE_INLINE static Scale integer_scale(ScaleBits<Words> bits, int32_t group, float frame = 0) {
    Scale result{stored_scale(bits, group), Floats{}};
    if constexpr (kScales.unit != 1) result.times *= kScales.unit;
    if constexpr (kScales.has_minimum && kScales.scaling == Scaling::kHalf) {
      result.plus = L::widen_half(bits.own >> 16 * group);
    } else if constexpr (kScales.has_minimum) {
      result.plus = -L::widen_half(bits.shared >> 16) * integer_factor(bits, kGroups + group);
    } else if constexpr (kScales.scaling == Scaling::kWithZero) {
      result.plus = result.times * (0x1p23F - framed_integer(word_of(bits, group) & 0xFF));
    } else {
      // Exact too: at most 2,047 · 31 · 257 units, for IQ4_XS, which is below 2^24.
      result.plus = result.times * -(frame + kCodes.zero);
    }
    return result;
  }

  /// `plane(word)` gives one of the lane's words.
  template <typename Plane>
  REPRISE_INLINE static Words quad(const Plane& plane, int32_t index) {
    const QuadPlace low(0, kCodes.low_bits, index);
    Words codes = plane(low.word) >> low.shift;
    // Otherwise `value` masks them anyway.
    if constexpr (kIsFramed || kCodes.has_levels() || kCodes.high_bits != 0) codes &= low.mask;
    if constexpr (kCodes.high_bits != 0) {
      const QuadPlace high(kCodes.low_bits, kCodes.high_bits, index);
      const int32_t down = high.shift - kCodes.low_bits;
      const Words moved = down >= 0 ? plane(high.word) >> down : plane(high.word) << -down;
      codes |= moved & high.mask << kCodes.low_bits;
    }
    return codes;
  }

  /// The quad in the low or the high nibbles of a word.
  REPRISE_INLINE static Words nibbles(Words word, int32_t which) {
    return quad([word](int32_t) { return word; }, which);
  }

  REPRISE_INLINE static void values(Words codes, const Scale& scale, Floats (&four)[4]) {
    codes = levelled(codes);
    four[0] = value(codes, 0, scale);
    four[1] = value(codes, 1, scale);
    four[2] = value(codes, 2, scale);
    four[3] = value(codes, 3, scale);
  }

  REPRISE_INLINE static Words levelled(Words codes) {
    if constexpr (kCodes.has_levels()) codes = L::template levels<kCodes.levels>(codes);
    return codes;
  }

  /// Codes that are `levelled`, with nothing else in their bytes.
  REPRISE_INLINE static Words bytes(Words codes) {
    if constexpr (!kFillsByte) codes &= ((1U << kCodes.bits()) - 1) * 0x01010101;
    return codes;
  }

  /// One of `values`, from codes that are `levelled`.
  REPRISE_INLINE static Floats value(Words codes, int32_t byte, const Scale& scale) {
    if constexpr (kCodes.is_e4m3) {
      return L::widen_e4m3(codes, byte) * scale.times;
    } else if constexpr (kIsFramed) {
      return L::multiply_add(as_floats(L::move_byte(codes, byte, kFrameByte, kFrame)), scale.times,
                             scale.plus);
    } else {
      constexpr uint32_t kMask = kFillsByte ? 0xFF : (1U << kCodes.bits()) - 1;
      return L::multiply_add(L::widen_byte(codes, byte, kMask), scale.times, scale.plus);
    }
  }

 private:
  REPRISE_INLINE static Floats as_floats(Words bits) { return __builtin_bit_cast(Floats, bits); }
  /// 2^23 more than a small integer.
  REPRISE_INLINE static Floats framed_integer(Words small) {
    return as_floats(small | 0x4B000000U);
  }
  REPRISE_INLINE static Words word_of(ScaleBits<Words> bits, int32_t group) {
    return group == 0 ? bits.shared : bits.own;
  }
  REPRISE_INLINE static Words factor(ScaleBits<Words> bits, int32_t index) {
    constexpr uint32_t kMask = (1U << kScales.factor_bits) - 1;
    return bits.own >> index * kScales.factor_bits & kMask;
  }
  REPRISE_INLINE static Floats integer_factor(ScaleBits<Words> bits, int32_t index) {
    return framed_integer(factor(bits, index)) - (0x1p23F + kScales.factor_zero);
  }

  /// Of a factor, whose top bit is clear. GGUF reads the pattern of NaN as 480, and so does this.
  REPRISE_INLINE static Floats widen_e4m3_factor(Words bits) {
    const Floats normal = as_floats((bits << 20) + (120U << 23));
    const Floats subnormal = normal + normal - 0x1p-6F;
    return subnormal < normal ? subnormal : normal;
  }

  REPRISE_INLINE static Floats stored_scale(ScaleBits<Words> bits, int32_t group) {
    constexpr Scaling kScaling = kScales.scaling;
    if constexpr (kScaling == Scaling::kHalf) {
      return L::widen_half(bits.shared >> 16 * group);
    } else if constexpr (kScaling == Scaling::kFactor) {
      return L::widen_half(bits.shared) * integer_factor(bits, group);
    } else if constexpr (kScaling == Scaling::kSingle) {
      return as_floats(word_of(bits, group));
    } else if constexpr (kScaling == Scaling::kWithZero) {
      return as_floats(word_of(bits, group) & ~0xFFU);
    } else if constexpr (kScaling == Scaling::kHalfField) {
      return L::widen_half(bits.own);
    } else if constexpr (kScaling == Scaling::kBf16Field) {
      return as_floats(factor(bits, group) << 16);
    } else if constexpr (kScaling == Scaling::kE8m0Field) {
      return as_floats(factor(bits, group) << 23);
    } else {
      return as_floats(bits.shared) * widen_e4m3_factor(factor(bits, group));
    }
  }
};

}  // namespace reprise
