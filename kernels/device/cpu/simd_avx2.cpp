#include <immintrin.h>

#include "kernels/device/cpu/packed_loops.h"
#include "kernels/device/cpu/simd_loops.h"

namespace reprise::cpu {
namespace {

struct Avx2 {
  using Floats [[gnu::vector_size(32)]] = float;
  using Words [[gnu::vector_size(32)]] = uint32_t;
  static constexpr int32_t kRegisters = 16;

  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }
  static Words high_halves(Words a, Words b) {
    const __m256i halves =
        _mm256_packus_epi32(reinterpret_cast<__m256i>(a >> 16), reinterpret_cast<__m256i>(b >> 16));
    return reinterpret_cast<Words>(_mm256_permute4x64_epi64(halves, 0b11'01'10'00));
  }
};

struct Lanes : VectorLanes<Avx2> {
  static Words move_byte(Words words, int32_t from, int32_t to, uint32_t frame) {
    constexpr Words kWordStarts = {0, 4, 8, 12, 0, 4, 8, 12};
    // A pick with its top bit set gives zero.
    const Words picks = (kWordStarts + from) << 8 * to | (0x80808080 & ~(0xFFU << 8 * to));
    return frame | reinterpret_cast<Words>(_mm256_shuffle_epi8(reinterpret_cast<__m256i>(words),
                                                               reinterpret_cast<__m256i>(picks)));
  }
  static Words levels(Words codes) {
    const __m128i table =
        _mm_setr_epi32(four_levels(0), four_levels(1), four_levels(2), four_levels(3));
    return reinterpret_cast<Words>(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table), reinterpret_cast<__m256i>(codes)));
  }
  static Words load_twice(const uint32_t* from) {
    const __m256i low = _mm256_cvtepu32_epi64(Loops<Avx2>::load<__m128i>(from));
    return reinterpret_cast<Words>(_mm256_shuffle_epi32(low, 0b10'10'00'00));
  }
};

using Forms = Loops<Avx2>;

/// Multiplies a few tokens by a packed panel without narrowing its weights. A lane has a row, with
/// a vector's rows in the order 0 1 4 5 2 3 6 7, which one shuffle gives.
template <WeightEncoding kEncoding, int32_t kTokens>
class DirectProduct {
 public:
  /// Sums past `tokens` repeat the last token's.
  [[gnu::flatten]] static void run(const float* x, int32_t tokens, PackedPanel panel, float* out) {
    Sums sums = {};
    for (int32_t tile = 0; tile < panel.layout.tiles; ++tile) {
      const uint32_t* codes =
          panel.words + panel.layout.first_code + tile * panel.layout.tile_words;
      for (int32_t group = 0; group < D::kGroups; ++group) {
        const int32_t column = tile * kPackedColumns + group * D::kCodec.group_columns;
        if (column >= panel.columns) break;
        typename D::Scale scales[kVectors];
#pragma GCC unroll 4
        for (int32_t v = 0; v < kVectors; ++v)
          scales[v] = D::scale(scale_bits(panel, tile, v), group);
#pragma GCC unroll 1
        for (int32_t quad = group * kGroupQuads; quad < (group + 1) * kGroupQuads; ++quad) {
          add_quad(sums, codes, quad, scales, x, tokens);
          x += 8 * (kTokens == 1 ? 1 : tokens);
        }
      }
    }
    for (int32_t i = 0; i < kTokens * kVectors; ++i)
      Forms::store(out + i * kWidth, swap_rows(sums[i / kVectors][i % kVectors]));
  }

 private:
  using D = Decoding<kEncoding, Lanes>;
  using Words = Lanes::Words;
  using Floats = Lanes::Floats;
  static constexpr int32_t kWidth = Lanes::kWidth;
  static constexpr int32_t kVectors = kPanelRows / kWidth;
  static constexpr int32_t kGroupQuads = kLaneQuads / D::kGroups;
  using Sums = Floats[kTokens][kVectors];

  template <typename Vector>
  static Vector swap_rows(Vector rows) {
    return __builtin_shufflevector(rows, rows, 0, 1, 4, 5, 2, 3, 6, 7);
  }

  /// Veltkamp's split rounds to nearest even in three operations, where integers take five.
  static Floats round_to_bf16(Floats values) {
    const Floats lifted = values * 65537.0F;
    return lifted - (lifted - values);
  }

  static ScaleBits<Words> scale_bits(const PackedPanel& panel, int32_t tile, int32_t v) {
    const HeaderPlace place = panel.layout.template header<kEncoding>(tile);
    const uint32_t* header = panel.words + v * kWidth;
    __builtin_prefetch(header + place.high + 8 * kPanelRows);
    const auto word = [&](int32_t at) -> Words {
      return swap_rows(Forms::load<Words>(header + at));
    };
    ScaleBits<Words> bits = {};
    bits.shared = word(place.shared);
    if constexpr (D::kCodec.own_bits() != 0)
      bits.own = PackedLayout<kPanelRows>::own_bits(word(place.low), word(place.high), place.shift);
    return bits;
  }

  static void add_quad(Sums& sums, const uint32_t* codes, int32_t quad,
                       const D::Scale (&scales)[kVectors], const float* x, int32_t tokens) {
#pragma GCC unroll 4
    for (int32_t v = 0; v < kVectors; ++v) {
      const auto low = D::quad(PackedLoops<Lanes>::plane(codes + 2 * v * kWidth), quad);
      const auto high = D::quad(PackedLoops<Lanes>::plane(codes + (2 * v + 1) * kWidth), quad);
      Floats weights[2][4];
      D::values(__builtin_shufflevector(low, high, 0, 2, 8, 10, 4, 6, 12, 14), scales[v],
                weights[0]);
      D::values(__builtin_shufflevector(low, high, 1, 3, 9, 11, 5, 7, 13, 15), scales[v],
                weights[1]);
#pragma GCC unroll 8
      for (int32_t i = 0; i < 8; ++i) {
        const Floats weight = round_to_bf16(weights[i % 2][i / 2]);
#pragma GCC unroll 4
        for (int32_t t = 0; t < kTokens; ++t) {
          const float factor = x[kTokens == 1 ? i : i * tokens + (t < tokens ? t : tokens - 1)];
          sums[t][v] = Avx2::multiply_add(Forms::splat(factor), weight, sums[t][v]);
        }
      }
    }
  }
};

constexpr int32_t kDirectTokens = 4;

void multiply_packed(const uint32_t* group, int32_t tokens, const PackedPanel& panel, float* sums) {
  with_packed(panel.encoding, [&]<WeightEncoding kEncoding>() {
    (tokens == 1 ? DirectProduct<kEncoding, 1>::run : DirectProduct<kEncoding, kDirectTokens>::run)(
        reinterpret_cast<const float*>(group), tokens, panel, sums);
  });
}

}  // namespace

const Simd kAvx2Simd = {"avx2",
                        false,
                        Forms::multiply_panel,
                        Forms::multiply,
                        Forms::exponentiate,
                        PackedLoops<Lanes>::decode_panel,
                        multiply_packed,
                        kDirectTokens};

}  // namespace reprise::cpu
