#pragma once

// The loops of simd.h over an instruction set `I`, which gives its vector types, `multiply_add`
// and `kFirstOfPair`: which of a word's two columns a product adds first.
//
// The files that include this are built for newer processors. So they may define no function that
// another file defines too, such as the standard library's: the linker could pick theirs.

#include "kernels/device/cpu/simd.h"

namespace reprise::cpu {

template <typename I>
struct Loops {
  using Floats = I::Floats;
  using Words = I::Words;
  static constexpr int32_t kWidth = sizeof(Floats) / sizeof(float);

  template <typename Vector>
  static Vector load(const void* from) {
    Vector vector;
    __builtin_memcpy(&vector, from, sizeof(vector));
    return vector;
  }
  static void store(float* to, Floats vector) { __builtin_memcpy(to, &vector, sizeof(vector)); }
  static Floats splat(float value) { return value - Floats{}; }
  /// Within a bf16 panel. The hardware's prefetcher stops at each page, which is 32 pairs.
  static void fetch_ahead(const uint32_t* pairs) {
    constexpr int32_t kAheadWords = 1024;
    __builtin_prefetch(pairs + kAheadWords);
    __builtin_prefetch(pairs + kAheadWords + kLanes);
  }

  template <int32_t kRows, int32_t kVectors>
  static void multiply_block(const Product& p, int32_t row, int32_t column) {
    Floats sums[kRows][kVectors];
    float* c = p.c + row * p.c_pitch + column;
    for (int32_t r = 0; r < kRows; ++r) {
      for (int32_t v = 0; v < kVectors; ++v) {
        sums[r][v] = p.adds ? load<Floats>(c + r * p.c_pitch + v * kWidth) : Floats{};
      }
    }
    const float* a = p.a + row * p.a_row_pitch;
    const float* b = p.b + column;
    for (int32_t term = 0; term < p.terms; ++term, a += p.a_term_pitch, b += p.b_pitch) {
      for (int32_t r = 0; r < kRows; ++r) {
        const Floats factor = splat(a[r * p.a_row_pitch]);
        for (int32_t v = 0; v < kVectors; ++v) {
          sums[r][v] = I::multiply_add(factor, load<Floats>(b + v * kWidth), sums[r][v]);
        }
      }
    }
    for (int32_t r = 0; r < kRows; ++r) {
      for (int32_t v = 0; v < kVectors; ++v) store(c + r * p.c_pitch + v * kWidth, sums[r][v]);
    }
  }

  /// Takes as many blocks of `kRows` rows as there are from `row` on, and leaves the rest to
  /// flatter and wider ones.
  template <int32_t kRows, int32_t kVectors>
  static void multiply_rows(const Product& p, int32_t row) {
    for (; row + kRows <= p.rows; row += kRows) {
      int32_t column = 0;
      for (; column + kVectors * kWidth <= p.width; column += kVectors * kWidth) {
        multiply_block<kRows, kVectors>(p, row, column);
      }
      for (; column < p.width; column += kWidth) multiply_block<kRows, 1>(p, row, column);
    }
    if constexpr (kRows > 1) multiply_rows < kRows / 2, kVectors<4 ? 2 * kVectors : 4>(p, row);
  }

  static void multiply(const Product& product) { multiply_rows<I::kRegisters / 4, 2>(product, 0); }

  /// Without bf16 instructions: a word's low column is a shift away from fp32, and its high a mask.
  template <int32_t kTokens, int32_t kVectors>
  static void multiply_widened(const float* group, int32_t tokens, const uint32_t* panel,
                               int32_t columns, float* out, Upcoming next) {
    Floats sums[kTokens][kVectors] = {};
    Fetcher fetcher(next, columns / 4);
    for (int32_t column = 0; column < columns; column += 2, panel += kPanelRows) {
      if (column % 4 == 0) fetcher.step();
      if constexpr (kVectors * kWidth == kPanelRows) fetch_ahead(panel);
#pragma GCC unroll 2
      for (int32_t i = 0; i < 2; ++i) {
        const int32_t half = i ^ I::kFirstOfPair;
        Floats weights[kVectors];
        for (int32_t v = 0; v < kVectors; ++v) {
          const auto words = load<Words>(panel + v * kWidth);
          weights[v] = reinterpret_cast<Floats>(half == 0 ? words << 16 : words & 0xFFFF0000);
        }
#pragma GCC unroll 12
        for (int32_t t = 0; t < kTokens; ++t) {
          const Floats factor = splat(group[half * tokens + t]);
          for (int32_t v = 0; v < kVectors; ++v)
            sums[t][v] = I::multiply_add(factor, weights[v], sums[t][v]);
        }
      }
      group += 2 * tokens;
    }
#pragma GCC unroll 12
    for (int32_t t = 0; t < kTokens; ++t) {
      for (int32_t v = 0; v < kVectors; ++v) store(out + t * kPanelRows + v * kWidth, sums[t][v]);
    }
  }

  /// Takes as many blocks of `kTokens` tokens as there are from `token` on, and then a smaller one.
  template <int32_t kTokens>
  static void multiply_tokens(const float* group, int32_t token, int32_t tokens,
                              const uint32_t* panel, int32_t columns, float* sums, Upcoming next) {
    constexpr int32_t kVectors = kTokens == 1 ? kPanelRows / kWidth : 2;
    for (; token + kTokens <= tokens; token += kTokens) {
      for (int32_t row = 0; row < kPanelRows; row += kVectors * kWidth, next = {}) {
        multiply_widened<kTokens, kVectors>(group + token, tokens, panel + row, columns,
                                            sums + token * kPanelRows + row, next);
      }
    }
    if constexpr (kTokens > 1)
      multiply_tokens<kTokens - 1>(group, token, tokens, panel, columns, sums, next);
  }

  static void multiply_panel(const uint32_t* group, int32_t tokens, const uint32_t* panel,
                             int32_t columns, float* sums, Upcoming next) {
    // Each token keeps two vectors of sums in registers.
    constexpr int32_t kMostTokens = I::kRegisters > 2 * kGroupTokens ? kGroupTokens : 4;
    multiply_tokens<kMostTokens>(reinterpret_cast<const float*>(group), 0, tokens, panel, columns,
                                 sums, next);
  }

  /// 2^n times a polynomial of the remainder; within two units in the last place.
  static Floats exponential(Floats x) {
    constexpr float kRounder = 0x1.8p23F;
    constexpr float kLog2High = 0.693359375F;
    constexpr float kLog2Low = -2.12194440e-4F;
    x = x > 88.0F ? splat(88) : x;
    const Floats shifted = x * 1.44269504F + kRounder;
    const Floats n = shifted - kRounder;
    const Floats rest = x - n * kLog2High - n * kLog2Low;
    Floats series = splat(1.0F / 5040);
    constexpr float kTerms[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
    for (const float term : kTerms) series = I::multiply_add(series, rest, splat(term));
    const auto power = reinterpret_cast<Floats>((reinterpret_cast<Words>(shifted) + 127) << 23);
    return x < -87.0F ? Floats{} : series * power;
  }

  static void exponentiate(float* values, int32_t count) {
    for (int32_t i = 0; i < count; i += kWidth) {
      store(values + i, exponential(load<Floats>(values + i)));
    }
  }
};

}  // namespace reprise::cpu
