#include <immintrin.h>

#include "kernels/device/cpu/simd_loops.h"

namespace reprise::cpu {
namespace {

struct Avx512 {
  using Floats [[gnu::vector_size(64)]] = float;
  using Words [[gnu::vector_size(64)]] = uint32_t;
  static constexpr int32_t kRegisters = 32;

  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm512_fmadd_ps(a, b, sum); }
};

using Forms = Loops<Avx512>;

/// The hardware's prefetcher stops at each page, which a panel crosses every 32 steps.
constexpr int32_t kPrefetchWords = 1024;

template <int32_t kTokens = kGroupTokens>
void multiply_panel(const uint32_t* group, int32_t tokens, const uint32_t* panel, int32_t columns,
                    float* out) {
  if constexpr (kTokens > 1) {
    if (tokens < kTokens) return multiply_panel<kTokens - 1>(group, tokens, panel, columns, out);
  }
  __m512 sums[kTokens][2] = {};
  for (int64_t column = 0; column < columns; column += 2, panel += kPanelRows) {
    const uint32_t* pairs =
        group + column / (2 * kRunWords) * kRunWords * kTokens + column / 2 % kRunWords;
    __builtin_prefetch(panel + kPrefetchWords);
    __builtin_prefetch(panel + kPrefetchWords + kLanes);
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

}  // namespace

const Simd kAvx512Simd = {"avx512", true, multiply_panel<>, Forms::multiply, Forms::exponentiate};

}  // namespace reprise::cpu
