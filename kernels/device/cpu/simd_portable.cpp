#include "kernels/device/cpu/simd_loops.h"

namespace reprise::cpu {
namespace {

struct Portable {
  using Floats [[gnu::vector_size(16)]] = float;
  using Words [[gnu::vector_size(16)]] = uint32_t;
  static constexpr int32_t kRegisters = 16;

  static Floats multiply_add(Floats a, Floats b, Floats sum) { return a * b + sum; }
};

using Forms = Loops<Portable>;

}  // namespace

const Simd kPortableSimd = {"portable", false, Forms::multiply_panel, Forms::multiply,
                            Forms::exponentiate};

}  // namespace reprise::cpu
