#pragma once

// Multiplies a few tokens by a packed panel, without bf16 instructions. The warning in simd_loops.h
// holds here too.

#include "kernels/device/cpu/int8_loops.h"
#include "kernels/device/cpu/packed_loops.h"
#include "kernels/device/cpu/simd_loops.h"

namespace reprise::cpu {

/// A lane has a row.
template <typename L, WeightEncoding kEncoding, int32_t kTokens>
class DirectProduct {
 public:
  /// Sums past `tokens` repeat the last token's.
  [[gnu::flatten]] static void run(const uint32_t* group, int32_t tokens, const PackedPanel& panel,
                                   float* out) {
    if constexpr (kTokens == 1) tokens = 1;
    Sums sums = {};
    Fetcher fetcher = PackedLoops<L>::fetcher_for(panel);
    for (int32_t tile = 0; tile < panel.layout.tiles; ++tile) {
      const uint32_t* codes = panel.codes(tile);
      const float* x = reinterpret_cast<const float*>(group) + tile * kPackedColumns * tokens;
      fetcher.step();
      for (int32_t part = 0; part < D::kGroups; ++part) {
        if (tile * kPackedColumns + part * D::kGroupColumns >= panel.columns) break;
        typename D::Scale scales[kVectors];
#pragma GCC unroll 4
        for (int32_t v = 0; v < kVectors; ++v) scales[v] = scale_of(panel, tile, part, v);
#pragma GCC unroll 1
        for (int32_t quad = part * kGroupQuads; quad < (part + 1) * kGroupQuads; ++quad) {
          fetcher.step();
          add_quad(sums, codes, quad, scales, x + quad * 8 * tokens, tokens);
        }
      }
    }
    for (int32_t i = 0; i < kTokens * kVectors; ++i)
      Forms::store(out + i * kWidth, L::swap_rows(sums[i / kVectors][i % kVectors]));
  }

 private:
  using D = Decoding<kEncoding, L>;
  using Forms = Loops<L>;
  using Words = L::Words;
  using Floats = L::Floats;
  static constexpr int32_t kWidth = L::kWidth;
  static constexpr int32_t kVectors = kPanelRows / kWidth;
  static constexpr int32_t kGroupQuads = kLaneQuads / D::kGroups;
  /// One vector's sums would wait for each other, and more than two outgrow the registers.
  static constexpr int32_t kTogether = 2;
  using Sums = Floats[kTokens][kVectors];

  /// Under a short scale and no minimum a value has at most 23 bits, and rounds quicker from this
  /// multiple.
  static constexpr float kLift = D::kScales.is_short() && !D::kScales.has_minimum ? 0x1p16F : 1;

  /// A sum with 2^16 times a value keeps 8 of its bits. Ties go to even.
  static Floats round_to_bf16(Floats lifted) {
    if constexpr (kLift == 1) {
      const Floats sum = lifted * 65537.0F;
      return sum - (sum - lifted);
    } else {
      return L::multiply_add(lifted, Forms::splat(1 / kLift), lifted) - lifted;
    }
  }

  static D::Scale scale_of(const PackedPanel& panel, int32_t tile, int32_t part, int32_t v) {
    const auto scale = D::scale(
        PackedLoops<L>::template scale_bits<kEncoding>(
            panel, tile, v * kWidth,
            [](const uint32_t* rows) { return L::swap_rows(Forms::template load<Words>(rows)); }),
        part);
    return {scale.times * kLift, scale.plus * kLift};
  }

  static void add_quad(Sums& sums, const uint32_t* codes, int32_t quad,
                       const D::Scale (&scales)[kVectors], const float* x, int32_t tokens) {
#pragma GCC unroll 4
    for (int32_t first = 0; first < kVectors; first += kTogether) {
      Words halves[kTogether][2];
#pragma GCC unroll 4
      for (int32_t i = 0; i < kTogether; ++i)
        PackedLoops<L>::template load_halves<kEncoding>(codes, (first + i) * kWidth, quad,
                                                        halves[i]);
#pragma GCC unroll 8
      for (int32_t turn = 0; turn < 8; ++turn) {
        const int32_t column = turn ^ L::kFirstOfPair;
#pragma GCC unroll 4
        for (int32_t i = 0; i < kTogether; ++i) {
          const Floats weight =
              round_to_bf16(D::value(halves[i][column % 2], column / 2, scales[first + i]));
#pragma GCC unroll 4
          for (int32_t t = 0; t < kTokens; ++t) {
            const float factor = x[column * tokens + (t < tokens ? t : tokens - 1)];
            Floats& sum = sums[t][first + i];
            sum = L::multiply_add(Forms::splat(factor), weight, sum);
          }
        }
      }
    }
  }
};

/// For `Simd::multiply_packed`.
template <typename L>
void multiply_directly(const uint32_t* group, int32_t tokens, const PackedPanel& panel,
                       float* sums) {
  with_form(panel.encoding, [&]<WeightEncoding kEncoding>() {
    (tokens == 1 ? DirectProduct<L, kEncoding, 1>::run
                 : DirectProduct<L, kEncoding, kDirectTokens>::run)(group, tokens, panel, sums);
  });
}

/// The loops of an instruction set `I` with lanes `L`, which multiply bf16 in fp32 and bytes
/// through `Dot`.
template <typename I, typename L, typename Dot>
consteval Simd widening_simd(const char* name, const char* full_name) {
  return {.name = name,
          .packs_pairs = false,
          .multiply_panel = Loops<I>::multiply_panel,
          .multiply = Loops<I>::multiply,
          .exponentiate = Loops<I>::exponentiate,
          .decode_panel = PackedLoops<L>::decode_panel,
          .multiply_int8 = multiply_int8<L, Dot>,
          .has_short_sums = Dot::kSumsAreShort,
          .multiply_packed = multiply_directly<L>,
          .direct_tokens = kDirectTokens,
          .full_name = full_name};
}

}  // namespace reprise::cpu
