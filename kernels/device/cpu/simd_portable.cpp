#include "kernels/device/cpu/int8_loops.h"
#include "kernels/device/cpu/packed_loops.h"
#include "kernels/device/cpu/simd_loops.h"

namespace reprise::cpu {
namespace {

struct Portable {
  using Floats [[gnu::vector_size(16)]] = float;
  using Words [[gnu::vector_size(16)]] = uint32_t;
  static constexpr int32_t kRegisters = 16;
  static constexpr int32_t kFirstOfPair = 0;

  static Floats multiply_add(Floats a, Floats b, Floats sum) { return a * b + sum; }
  static Words high_halves(Words a, Words b) {
    return __builtin_shufflevector(a, b, 0, 2, 4, 6) >> 16 |
           (__builtin_shufflevector(a, b, 1, 3, 5, 7) & 0xFFFF0000);
  }
};

struct Lanes : VectorLanes<Portable> {
  static Floats multiply_add(Floats a, Floats b, Floats sum) {
    for (int32_t i = 0; i < kWidth; ++i) sum[i] = OneLane::multiply_add(a[i], b[i], sum[i]);
    return sum;
  }
  static Floats fused(Floats a, Floats b, Floats sum) {
    for (int32_t i = 0; i < kWidth; ++i) sum[i] = __builtin_fmaf(a[i], b[i], sum[i]);
    return sum;
  }
  static Words half_of(Words low, Words high, bool odd) {
    return odd ? __builtin_shufflevector(low, high, 1, 3, 5, 7)
               : __builtin_shufflevector(low, high, 0, 2, 4, 6);
  }
  template <typename Vector>
  static Vector swap_rows(Vector rows) {
    return rows;
  }
};

struct Dot : WideDot<Dot, Portable::Words> {
  using Words = Portable::Words;

  static Words add(Words sums, Words weights, Words x) {
    for (int32_t shift = 0; shift < 32; shift += 8)
      sums += (weights >> shift & 0xFF) * (((x >> shift & 0xFF) ^ 0x80) - 0x80);
    return sums;
  }
};

using Forms = Loops<Portable>;

}  // namespace

const Simd kPortableSimd = {"portable",
                            false,
                            Forms::multiply_panel,
                            Forms::multiply,
                            Forms::exponentiate,
                            PackedLoops<Lanes>::decode_panel,
                            multiply_int8<Lanes, Dot>,
                            Dot::kSumsAreShort};

}  // namespace reprise::cpu
