#include <immintrin.h>

#include "kernels/device/cpu/simd_loops.h"

namespace reprise::cpu {
namespace {

struct Avx2 {
  using Floats [[gnu::vector_size(32)]] = float;
  using Words [[gnu::vector_size(32)]] = uint32_t;
  static constexpr int32_t kRegisters = 16;

  static Floats multiply_add(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }
};

using Forms = Loops<Avx2>;

}  // namespace

const Simd kAvx2Simd = {"avx2", false, Forms::multiply_panel, Forms::multiply, Forms::exponentiate};

}  // namespace reprise::cpu
