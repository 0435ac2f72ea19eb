#pragma once

// The loops that take nearly all of a CPU's time, once for each instruction set. In each of them an
// output is one chain of operations on its own inputs, so no blocking or threading changes its
// bits.

#include <cstdint>

#include "kernels/device/cpu/fetcher.h"

namespace reprise::cpu {

/// The widest vector, in floats. Counts and widths below are multiples of it.
inline constexpr int32_t kLanes = 16;

/// A pitch for rows of that many floats, under which a column spreads over the cache's sets.
constexpr int32_t spread_pitch(int32_t width) {
  return width % (4 * kLanes) == 0 ? width + kLanes : width;
}

/// A panel of weights is uint32_t[columns / 2][kPanelRows]: two bf16 columns in each word.
inline constexpr int32_t kPanelRows = 32;
/// Tokens that are packed, and multiplied, together.
inline constexpr int32_t kGroupTokens = 12;
/// Pairs of one token that are packed side by side.
inline constexpr int32_t kRunWords = 4;

/// c (+)= a · b in fp32, with the terms in ascending order. Pitches count floats.
struct Product {
  int32_t rows;
  int32_t width;
  int32_t terms;
  /// Element (row, term) is at a[row · a_row_pitch + term · a_term_pitch].
  const float* a;
  int32_t a_row_pitch;
  int32_t a_term_pitch;
  const float* b;
  int32_t b_pitch;
  float* c;
  int32_t c_pitch;
  bool adds = false;
};

struct Int8Tokens;
struct PackedPanel;

struct Simd {
  /// Those of one name give the same bits.
  const char* name;
  /// A packed group is uint32_t[columns / 8][tokens][kRunWords] if this is set, else
  /// float[columns][tokens].
  bool packs_pairs;
  /// Writes float[tokens][kPanelRows], for 1 to kGroupTokens tokens, and fetches `next` meanwhile.
  void (*multiply_panel)(const uint32_t* group, int32_t tokens, const uint32_t* panel,
                         int32_t columns, float* sums, Upcoming next);
  void (*multiply)(const Product& product);
  /// In place. The result is 0 below −87, and stops growing above 88.
  void (*exponentiate)(float* values, int32_t count);
  /// Writes the bf16 panel that a packed one stands for.
  void (*decode_panel)(const PackedPanel& panel, uint32_t* to);
  /// Writes float[tokens][kPanelRows], with the same bits in every instruction set.
  void (*multiply_int8)(const Int8Tokens& x, const PackedPanel& panel, float* sums);
  /// Whether that adds in 16 bits, and so takes x in two planes if the weights' codes fill a byte.
  bool has_short_sums;
  /// `decode_panel` and `multiply_panel` in one, for up to `direct_tokens` tokens.
  void (*multiply_packed)(const uint32_t* group, int32_t tokens, const PackedPanel& panel,
                          float* sums) = nullptr;
  int32_t direct_tokens = 0;
  /// Tells apart those of one name.
  const char* full_name = name;
};

extern const Simd kPortableSimd;
extern const Simd kAvx2Simd;
extern const Simd kAvx2VnniSimd;
extern const Simd kAvx512DotSimd;
extern const Simd kAvx512FmaSimd;

}  // namespace reprise::cpu
