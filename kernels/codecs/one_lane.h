#pragma once

// The operations that `Decoding` asks of its lanes, for one lane: on the host, or in a GPU thread.

#include "kernels/codecs/packed_form.h"
#include "kernels/support/fp16.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace reprise {

/// Four of the 16 levels, plus 128, from the low byte up. Those of E2M1 are doubled.
template <Levels kLevels>
REPRISE_INLINE constexpr uint32_t four_levels(int32_t word) {
  constexpr int32_t kTables[][16] = {
      {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
      {-62, -52, -44, -36, -28, -20, -12, -4, 4, 12, 20, 28, 36, 44, 52, 62},
      {0, 0, 0, 0, 0, -43, -25, -8, 8, 25, 43, 0, 0, 0, 0, 0},
      {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}};
  uint32_t four = 0;
  for (int32_t i = 0; i < 4; ++i)
    four |= static_cast<uint32_t>(kTables[static_cast<int32_t>(kLevels) - 1][4 * word + i] + 128)
            << 8 * i;
  return four;
}

template <Levels kLevels, int32_t kWord>
inline constexpr uint32_t kFourLevels = four_levels<kLevels>(kWord);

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
  template <Levels kLevels>
  REPRISE_INLINE static uint32_t levels(uint32_t codes) {
    const uint32_t nibbles = pick_bytes(codes | codes >> 4, 0, 0x4420);
    return pick_bytes(
        pick_bytes(kFourLevels<kLevels, 0>, kFourLevels<kLevels, 1>, nibbles & 0x7777),
        pick_bytes(kFourLevels<kLevels, 2>, kFourLevels<kLevels, 3>, nibbles & 0x7777),
        0x3210 | (nibbles & 0x8888) >> 1);
  }

  template <typename Narrow>
  REPRISE_INLINE static uint32_t load_each(const Narrow* from) {
    return *from;
  }

  REPRISE_INLINE static uint32_t gather(const uint32_t* table, uint32_t index) {
    return table[index];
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
    return widen_one_of(word >> byte % 2 * 8 & mask * 0x00010001, byte / 2);
  }

  /// A byte that is an E4M3 but not NaN, times kE4m3Unit.
#if __CUDA_ARCH__ >= 890
  static constexpr float kE4m3Unit = 1;
  REPRISE_INLINE static float widen_e4m3(uint32_t word, int32_t byte) {
    uint32_t pair = 0;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;"
        : "=r"(pair)
        : "h"(static_cast<uint16_t>(word >> byte / 2 * 16)));
    return widen_one_of(pair, byte % 2);
  }
#else
  static constexpr float kE4m3Unit = 0x1p-8F;
  REPRISE_INLINE static float widen_e4m3(uint32_t word, int32_t byte) {
    const uint32_t high_bytes = word << (1 - byte % 2) * 8;
    return widen_one_of((high_bytes & 0x80008000) | (high_bytes >> 1 & 0x3F803F80), byte / 2);
  }
#endif

  REPRISE_INLINE static float multiply_add(float a, float b, float sum) {
#ifdef __CUDA_ARCH__
    return fmaf(a, b, sum);
#else
    return static_cast<float>(double{a} * b + sum);  // As good as fused for these operands.
#endif
  }

 private:
  /// Of the first or the second of a pair of fp16.
  REPRISE_INLINE static float widen_one_of(uint32_t pair, int32_t index) {
#ifdef __CUDA_ARCH__
    // In PTX, or the compiler would mask each half on its own.
    float low = 0;
    float high = 0;
    asm("{ .reg .f16 low, high;\nmov.b32 {low, high}, %2;\n"
        "cvt.f32.f16 %0, low;\ncvt.f32.f16 %1, high; }"
        : "=f"(low), "=f"(high)
        : "r"(pair));
    return index == 0 ? low : high;
#else
    return widen_half(index == 0 ? pair : pair >> 16);
#endif
  }
};

}  // namespace reprise
