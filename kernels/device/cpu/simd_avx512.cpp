// Two forms with the same bits. A bf16 dot product is defined as two fused multiply-adds, the high
// column first. AMD's cores run it quicker than those two, and Intel's slower.

#include <immintrin.h>

#include "kernels/device/cpu/direct_product.h"

namespace reprise::cpu {
namespace {

struct Avx512 {
  using Floats [[gnu::vector_size(64)]] = float;
  using Words [[gnu::vector_size(64)]] = uint32_t;
  static constexpr int32_t kRegisters = 32;
  static constexpr int32_t kFirstOfPair = 1;

  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm512_fmadd_ps(a, b, sum); }
};

using Forms = Loops<Avx512>;

template <int32_t kTokens = kGroupTokens>
void multiply_panel(const uint32_t* group, int32_t tokens, const uint32_t* panel, int32_t columns,
                    float* out, Upcoming next) {
  if constexpr (kTokens > 1) {
    if (tokens < kTokens)
      return multiply_panel<kTokens - 1>(group, tokens, panel, columns, out, next);
  }
  __m512 sums[kTokens][2] = {};
  Fetcher fetcher(next, columns / 4);
  for (int64_t column = 0; column < columns; column += 2, panel += kPanelRows) {
    const uint32_t* pairs =
        group + column / (2 * kRunWords) * kRunWords * kTokens + column / 2 % kRunWords;
    if (column % 4 == 0) fetcher.step();
    Forms::fetch_ahead(panel);
    const auto low = Forms::load<__m512bh>(panel);
    const auto high = Forms::load<__m512bh>(panel + kLanes);
#pragma GCC unroll 12
    for (int32_t t = 0; t < kTokens; ++t) {
      const auto pair =
          reinterpret_cast<__m512bh>(_mm512_set1_epi32(static_cast<int>(pairs[t * kRunWords])));
      sums[t][0] = _mm512_dpbf16_ps(sums[t][0], low, pair);
      sums[t][1] = _mm512_dpbf16_ps(sums[t][1], high, pair);
    }
  }
#pragma GCC unroll 12
  for (int32_t t = 0; t < kTokens; ++t) {
    Forms::store(out + t * kPanelRows, sums[t][0]);
    Forms::store(out + t * kPanelRows + kLanes, sums[t][1]);
  }
}

// The masked forms, since GCC 12 takes the undefined operand of the plain ones for a mistake.
struct Lanes : VectorLanes<Avx512> {
  static constexpr __mmask16 kAll = 0xFFFF;

  static __m512i raw(Words words) { return reinterpret_cast<__m512i>(words); }

  static Words move_byte(Words words, int32_t from, int32_t to, uint32_t frame) {
    if (from == to) return VectorLanes::move_byte(words, from, to, frame);
    constexpr Words kWordStarts = {0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
    return reinterpret_cast<Words>(_mm512_mask_shuffle_epi8(raw(Words{} + frame),
                                                            0x1111111111111111ULL << to, raw(words),
                                                            raw((kWordStarts + from) << 8 * to)));
  }
  static Floats widen_byte(Words words, int32_t byte, uint32_t mask) {
    if (byte == 0) return VectorLanes::widen_byte(words, byte, mask);
    return _mm512_maskz_cvtepi32_ps(kAll, raw(move_byte(words & mask * 0x01010101, byte, 0, 0)));
  }
  template <Levels kLevels>
  static Words levels(Words codes) {
    const __m512i table = _mm512_set4_epi32(kFourLevels<kLevels, 3>, kFourLevels<kLevels, 2>,
                                            kFourLevels<kLevels, 1>, kFourLevels<kLevels, 0>);
    return reinterpret_cast<Words>(_mm512_shuffle_epi8(table, raw(codes)));
  }
  static Floats widen_half(Words words) {
    const Floats values =
        _mm512_maskz_cvtph_ps(kAll, _mm512_maskz_cvtepi32_epi16(kAll, raw(words)));
    // Both kinds of NaN and both infinities become one NaN, as in VectorLanes.
    constexpr uint32_t kResponses = 0x00330033;
    return _mm512_fixupimm_ps(values, values, raw(Words{} + kResponses), 0);
  }
  using VectorLanes::load_each;
  static Words load_each(const uint8_t* from) {
    return reinterpret_cast<Words>(_mm512_maskz_cvtepu8_epi32(kAll, Forms::load<__m128i>(from)));
  }
  static Words load_each(const uint16_t* from) {
    return reinterpret_cast<Words>(_mm512_maskz_cvtepu16_epi32(kAll, Forms::load<__m256i>(from)));
  }
  static Words gather(const uint32_t* table, Words indices) {
    return reinterpret_cast<Words>(
        _mm512_mask_i32gather_epi32(raw(Words{}), kAll, raw(indices), table, 4));
  }
  static Words load_twice(const uint32_t* from) {
    constexpr Words kHalved = {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7};
    return reinterpret_cast<Words>(_mm512_maskz_permutexvar_epi32(
        kAll, raw(kHalved), _mm512_castsi256_si512(Forms::load<__m256i>(from))));
  }
  static Words narrow(Floats first, Floats second) {
    return reinterpret_cast<Words>(_mm512_cvtne2ps_pbh(second, first));
  }
  static Words half_of(Words low, Words high, bool odd) {
    constexpr Words kEven = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return reinterpret_cast<Words>(
        _mm512_permutex2var_epi32(raw(low), raw(odd ? kEven + 1 : kEven), raw(high)));
  }
  template <typename Vector>
  static Vector swap_rows(Vector rows) {
    return rows;
  }
};

struct Dot : WideDot<Dot, Avx512::Words> {
  static Avx512::Words add(Avx512::Words sums, Avx512::Words weights, Avx512::Words x) {
    return reinterpret_cast<Avx512::Words>(
        _mm512_dpbusd_epi32(Lanes::raw(sums), Lanes::raw(weights), Lanes::raw(x)));
  }
};

/// Sums past `tokens` repeat the last token's.
template <WeightEncoding kEncoding, int32_t kTokens>
[[gnu::flatten]] void multiply_as(const uint32_t* group, int32_t tokens, const PackedPanel& panel,
                                  float* out) {
  __m512 sums[kTokens][2] = {};
  Fetcher fetcher = PackedLoops<Lanes>::fetcher_for(panel);
  for (int32_t tile = 0; tile < panel.layout.tiles; ++tile) {
    PackedLoops<Lanes>::decode_tile<kEncoding, 2>(
        panel, tile, 0, fetcher, [&](int64_t quad, int32_t pair, int32_t v, Lanes::Words weights) {
          const uint32_t* run = group + quad * kRunWords * (kTokens == 1 ? 1 : tokens) + pair;
#pragma GCC unroll 4
          for (int32_t t = 0; t < kTokens; ++t) {
            const uint32_t x = run[(t == 0 || t < tokens ? t : tokens - 1) * kRunWords];
            sums[t][v] = _mm512_dpbf16_ps(sums[t][v], reinterpret_cast<__m512bh>(weights),
                                          reinterpret_cast<__m512bh>(Lanes::Words{} + x));
          }
        });
  }
#pragma GCC unroll 4
  for (int32_t t = 0; t < kTokens; ++t) {
    Forms::store(out + t * kPanelRows, sums[t][0]);
    Forms::store(out + t * kPanelRows + kLanes, sums[t][1]);
  }
}

void multiply_packed(const uint32_t* group, int32_t tokens, const PackedPanel& panel, float* sums) {
  with_form(panel.encoding, [&]<WeightEncoding kEncoding>() {
    (tokens == 1 ? multiply_as<kEncoding, 1> : multiply_as<kEncoding, kDirectTokens>)(group, tokens,
                                                                                      panel, sums);
  });
}

}  // namespace

const Simd kAvx512DotSimd = {"avx512",
                             true,
                             multiply_panel<>,
                             Forms::multiply,
                             Forms::exponentiate,
                             PackedLoops<Lanes>::decode_panel,
                             multiply_int8<Lanes, Dot>,
                             Dot::kSumsAreShort,
                             multiply_packed,
                             kDirectTokens,
                             "avx512-dot"};

const Simd kAvx512FmaSimd = widening_simd<Avx512, Lanes, Dot>("avx512", "avx512-fma");

}  // namespace reprise::cpu
