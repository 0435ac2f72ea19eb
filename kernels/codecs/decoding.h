#pragma once

// The arithmetic that turns codes into values, for every device. It works on lanes: one in a GPU
// thread, a vector's worth on a CPU. Scales are exact and `multiply_add` is fused, so a value is
// rounded at most once, as by GGUF's own arithmetic, and is the same in every form.

#include "kernels/codecs/weight_encoding.h"
#include "kernels/support/fp16.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif
#ifdef __CUDA_ARCH__
#define REPRISE_UNROLL _Pragma("unroll")
#else
#define REPRISE_UNROLL
#endif

// Also keeps a file that is built for a newer processor from lending its copy to the others.
#define REPRISE_INLINE [[gnu::always_inline]] REPRISE_ANYWHERE

namespace reprise {

/// The 16 levels of the IQ4 encodings, plus 128, four to a word from the low byte up.
REPRISE_INLINE constexpr uint32_t four_levels(int32_t word) {
  return word == 0 ? 0x3F2D1801 : word == 1 ? 0x766A5D4F : word == 2 ? 0xA6998D81 : 0xF1D9C5B5;
}

/// What the groups in 64 columns of a row take their scales from.
///
///                   shared                     own
///   blocks of 32    the two blocks' scales     their minimums
///   blocks of 256   the scale, the minimum     each group's scale factor, then each minimum factor
template <typename Words>
struct ScaleBits {
  Words shared;
  Words own;
};

/// One lane, on the host or in a GPU thread.
struct OneLane {
  using Words = uint32_t;
  using Floats = float;

  /// Each of the low four nibbles of `picks`, from 0 to 7, picks a byte of `low` and `high`.
  REPRISE_INLINE static uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t picks) {
#ifdef __CUDA_ARCH__
    return __byte_perm(low, high, picks);
#else
    const uint64_t bytes = uint64_t{high} << 32 | low;
    uint32_t picked = 0;
    for (int32_t i = 0; i < 4; ++i) picked |= (bytes >> 8 * (picks >> 4 * i & 7) & 0xFF) << 8 * i;
    return picked;
#endif
  }

  /// `frame`, whose byte `to` is zero, with byte `from` of `word` there.
  REPRISE_INLINE static uint32_t move_byte(uint32_t word, int32_t from, int32_t to,
                                           uint32_t frame) {
    return pick_bytes(word, frame, (0x7654 & ~(0xF << 4 * to)) | from << 4 * to);
  }

  /// The level of the code in each byte.
  REPRISE_INLINE static uint32_t levels(uint32_t codes) {
    const uint32_t nibbles = pick_bytes(codes | codes >> 4, 0, 0x4420);
    return pick_bytes(pick_bytes(four_levels(0), four_levels(1), nibbles & 0x7777),
                      pick_bytes(four_levels(2), four_levels(3), nibbles & 0x7777),
                      0x3210 | (nibbles & 0x8888) >> 1);
  }

  /// Of the fp16 in the low half.
  REPRISE_INLINE static float widen_half(uint32_t word) {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(static_cast<uint16_t>(word)));
#else
    return to_float(Fp16{static_cast<uint16_t>(word)});
#endif
  }

  /// A byte's bits within `mask`, times kByteUnit: as a subnormal fp16 it needs no frame.
  static constexpr float kByteUnit = 0x1p-24F;
  REPRISE_INLINE static float widen_byte(uint32_t word, int32_t byte, uint32_t mask) {
    const uint32_t pair = word >> byte % 2 * 8 & mask * 0x00010001;
#ifdef __CUDA_ARCH__
    // In PTX, or the compiler would mask each half on its own.
    float low = 0;
    float high = 0;
    asm("{ .reg .f16 low, high;\nmov.b32 {low, high}, %2;\n"
        "cvt.f32.f16 %0, low;\ncvt.f32.f16 %1, high; }"
        : "=f"(low), "=f"(high)
        : "r"(pair));
    return byte < 2 ? low : high;
#else
    return widen_half(byte < 2 ? pair : pair >> 16);
#endif
  }

  REPRISE_INLINE static float multiply_add(float a, float b, float sum) {
#ifdef __CUDA_ARCH__
    return fmaf(a, b, sum);
#else
    return static_cast<float>(double{a} * b + sum);  // As good as fused for these operands.
#endif
  }
};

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
  static constexpr Codec kCodec = codec_of(kEncoding);
  static constexpr int32_t kGroups = kCodec.groups();

  // Converting an integer is slow. Put into a byte of this float, it is added to kFrameValue,
  // which `Scale::plus` takes off again.
  static constexpr bool kFillsByte = kCodec.low_bits == 8 || kCodec.has_levels;
  static constexpr int32_t kFrameByte = kFillsByte ? 1 : 2;
  static constexpr uint32_t kFrame = kFillsByte ? 0x47000000 : 0x43000000;
  static constexpr float kFrameValue = kFillsByte ? 32768 : 128;

  struct Scale {
    Floats times;
    Floats plus;
  };

  REPRISE_INLINE static Scale scale(ScaleBits<Words> bits, int32_t group) {
    Scale result;
    if constexpr (kCodec.factor_bits == 0) {
      result.times = L::widen_half(bits.shared >> 16 * group);
      if constexpr (kCodec.has_minimum) result.plus = L::widen_half(bits.own >> 16 * group);
    } else {
      result.times = L::widen_half(bits.shared) * factor(bits.own, group);
      if constexpr (kCodec.has_minimum)
        result.plus = -L::widen_half(bits.shared >> 16) * factor(bits.own, kGroups + group);
    }
    // Exact too: at most 2,047 · 31 · 257 units, for IQ4_XS, which is below 2^24.
    if constexpr (!kCodec.has_minimum) result.plus = result.times * -(kFrameValue + kCodec.zero);
    if constexpr (kCodec.has_minimum) result.times *= 1 / L::kByteUnit;
    return result;
  }

  /// `plane(word)` gives one of the lane's words.
  template <typename Plane>
  REPRISE_INLINE static Words quad(const Plane& plane, int32_t index) {
    const QuadPlace low(0, kCodec.low_bits, index);
    Words codes = plane(low.word) >> low.shift;
    // Otherwise `value` masks them anyway.
    if constexpr (!kCodec.has_minimum || kCodec.high_bits != 0) codes &= low.mask;
    if constexpr (kCodec.high_bits != 0) {
      const QuadPlace high(kCodec.low_bits, kCodec.high_bits, index);
      const int32_t down = high.shift - kCodec.low_bits;
      const Words moved = down >= 0 ? plane(high.word) >> down : plane(high.word) << -down;
      codes |= moved & high.mask << kCodec.low_bits;
    }
    return codes;
  }

  REPRISE_INLINE static void values(Words codes, const Scale& scale, Floats (&four)[4]) {
    codes = levelled(codes);
    four[0] = value(codes, 0, scale);
    four[1] = value(codes, 1, scale);
    four[2] = value(codes, 2, scale);
    four[3] = value(codes, 3, scale);
  }

  REPRISE_INLINE static Words levelled(Words codes) {
    if constexpr (kCodec.has_levels) codes = L::levels(codes);
    return codes;
  }

  /// One of `values`, from codes that are `levelled`.
  REPRISE_INLINE static Floats value(Words codes, int32_t byte, const Scale& scale) {
    // A minimum could not take the frame's value off without being rounded.
    if constexpr (kCodec.has_minimum) {
      return L::multiply_add(L::widen_byte(codes, byte, (1U << kCodec.code_bits()) - 1),
                             scale.times, scale.plus);
    } else {
      const Words framed = L::move_byte(codes, byte, kFrameByte, kFrame);
      return L::multiply_add(__builtin_bit_cast(Floats, framed), scale.times, scale.plus);
    }
  }

 private:
  REPRISE_INLINE static Floats factor(Words own, int32_t field) {
    constexpr uint32_t kMask = (1U << kCodec.factor_bits) - 1;
    const Words framed = (own >> field * kCodec.factor_bits & kMask) | 0x4B000000U;
    return __builtin_bit_cast(Floats, framed) - (0x1p23F + kCodec.factor_zero);
  }
};

}  // namespace reprise
