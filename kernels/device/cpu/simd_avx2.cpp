#include <immintrin.h>

#include "kernels/device/cpu/direct_product.h"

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
  /// Within each half of a vector, which takes one shuffle.
  static Words half_of(Words low, Words high, bool odd) {
    return odd ? __builtin_shufflevector(low, high, 1, 3, 9, 11, 5, 7, 13, 15)
               : __builtin_shufflevector(low, high, 0, 2, 8, 10, 4, 6, 12, 14);
  }
  template <typename Vector>
  static Vector swap_rows(Vector rows) {
    return __builtin_shufflevector(rows, rows, 0, 1, 4, 5, 2, 3, 6, 7);
  }
};

using Forms = Loops<Avx2>;

}  // namespace

const Simd kAvx2Simd = {"avx2",
                        false,
                        Forms::multiply_panel,
                        Forms::multiply,
                        Forms::exponentiate,
                        PackedLoops<Lanes>::decode_panel,
                        multiply_directly<Lanes>,
                        kDirectTokens};

}  // namespace reprise::cpu
