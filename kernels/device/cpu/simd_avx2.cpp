#include <immintrin.h>

#include "kernels/device/cpu/direct_product.h"

namespace reprise::cpu {
namespace {

struct Avx2 {
  using Floats [[gnu::vector_size(32)]] = float;
  using Words [[gnu::vector_size(32)]] = uint32_t;
  static constexpr int32_t kRegisters = 16;
  static constexpr int32_t kFirstOfPair = 0;

  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }
  static Words high_halves(Words a, Words b) {
    const __m256i halves =
        _mm256_packus_epi32(reinterpret_cast<__m256i>(a >> 16), reinterpret_cast<__m256i>(b >> 16));
    return reinterpret_cast<Words>(_mm256_permute4x64_epi64(halves, 0b11'01'10'00));
  }
};

struct Lanes : VectorLanes<Avx2> {
  static __m256i raw(Words words) { return reinterpret_cast<__m256i>(words); }

  /// A pick counts bytes within its word. One with its top bit set gives zero.
  static Words pick_bytes(__m256i words, uint32_t picks) {
    constexpr Words kWordStarts = {0, 4, 8, 12, 0, 4, 8, 12};
    return reinterpret_cast<Words>(
        _mm256_shuffle_epi8(words, raw(kWordStarts * 0x01010101 + picks)));
  }
  /// A frame has only its top byte. That replaces the other half of the word, once for two bytes.
  static Words move_byte(Words words, int32_t from, int32_t to, uint32_t frame) {
    const __m256i frames = raw(Words{} + (frame | frame >> 16));
    const uint32_t picks = (0x00808080 & ~(0xFFU << 8 * to)) | from << 8 * to;
    return from < 2 ? pick_bytes(_mm256_blend_epi16(raw(words), frames, 0xAA), picks | 3U << 24)
                    : pick_bytes(_mm256_blend_epi16(raw(words), frames, 0x55), picks | 1U << 24);
  }
  static Floats widen_byte(Words words, int32_t byte, uint32_t mask) {
    return _mm256_cvtepi32_ps(raw(pick_bytes(raw(words & mask * 0x01010101), 0x80808000 | byte)));
  }
  static Words add_byte_pairs(Words bytes) {
    return reinterpret_cast<Words>(_mm256_maddubs_epi16(raw(bytes), _mm256_set1_epi8(1)));
  }
  static Floats widen_half(Words words) {
    const __m256i halves = raw(words & 0xFFFF);
    const Floats values = _mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
    // A NaN becomes infinite, and then the usual NaN, as in VectorLanes.
    const Floats bounded = _mm256_min_ps(values, _mm256_set1_ps(__builtin_inff()));
    return multiply_add(bounded, Floats{}, bounded);
  }
  template <Levels kLevels>
  static Words levels(Words codes) {
    const __m128i table = _mm_setr_epi32(kFourLevels<kLevels, 0>, kFourLevels<kLevels, 1>,
                                         kFourLevels<kLevels, 2>, kFourLevels<kLevels, 3>);
    return reinterpret_cast<Words>(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table), reinterpret_cast<__m256i>(codes)));
  }
  using VectorLanes::load_each;
  static Words load_each(const uint8_t* from) {
    return reinterpret_cast<Words>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
  }
  static Words load_each(const uint16_t* from) {
    return reinterpret_cast<Words>(_mm256_cvtepu16_epi32(Loops<Avx2>::load<__m128i>(from)));
  }
  static Words gather(const uint32_t* table, Words indices) {
    return reinterpret_cast<Words>(
        _mm256_i32gather_epi32(reinterpret_cast<const int*>(table), raw(indices), 4));
  }
  static Words load_twice(const uint32_t* from) {
    const __m256i low = _mm256_cvtepu32_epi64(Loops<Avx2>::load<__m128i>(from));
    return reinterpret_cast<Words>(_mm256_shuffle_epi32(low, 0b10'10'00'00));
  }
  /// Within each half of a vector, which takes one shuffle.
  static Words half_of(Words low, Words high, bool odd) {
    const auto first = reinterpret_cast<__m256>(low);
    const auto second = reinterpret_cast<__m256>(high);
    return reinterpret_cast<Words>(odd ? _mm256_shuffle_ps(first, second, 0b11'01'11'01)
                                       : _mm256_shuffle_ps(first, second, 0b10'00'10'00));
  }
  template <typename Vector>
  static Vector swap_rows(Vector rows) {
    return __builtin_shufflevector(rows, rows, 0, 1, 4, 5, 2, 3, 6, 7);
  }
};

struct ShortDot {
  using Words = Avx2::Words;
  static constexpr bool kSumsAreShort = true;

  static Words first(Words weights, Words x) {
    return reinterpret_cast<Words>(_mm256_maddubs_epi16(Lanes::raw(weights), Lanes::raw(x)));
  }
  static Words add(Words sums, Words weights, Words x) {
    __m256i sum = _mm256_add_epi16(Lanes::raw(sums), Lanes::raw(first(weights, x)));
    // Otherwise the compiler reorders the additions, and runs out of registers.
    asm volatile("" : "+x"(sum));
    return reinterpret_cast<Words>(sum);
  }
  static Words widen(Words sums, int16_t factor) {
    return reinterpret_cast<Words>(_mm256_madd_epi16(Lanes::raw(sums), _mm256_set1_epi16(factor)));
  }
};

struct VnniDot : WideDot<VnniDot, Avx2::Words> {
  /// In assembly, so that the compiler uses the instruction nowhere else in this file.
  static Avx2::Words add(Avx2::Words sums, Avx2::Words weights, Avx2::Words x) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(weights), "x"(x));
    return sums;
  }
};

}  // namespace

const Simd kAvx2Simd = widening_simd<Avx2, Lanes, ShortDot>("avx2", "avx2-plain");
const Simd kAvx2VnniSimd = widening_simd<Avx2, Lanes, VnniDot>("avx2", "avx2-vnni");

}  // namespace reprise::cpu
