#pragma once

// sm_90a alone: products that a warpgroup runs in the background. Each output has the bits of the
// same sums through `multiply_add`.

#include "kernels/device/cuda/tile.cuh"

namespace reprise::cuda {

inline constexpr int32_t kWarpgroup = 4 * kWarp;

/// Tells the compiler that a whole warp has this value. It runs products one at a time behind a
/// branch that might part a warp.
__device__ inline int32_t uniform(int32_t value) { return __shfl_sync(kWholeWarp, value, 0); }

/// A wide tile as wgmma reads it: panels of 64 columns.
template <int32_t kRows, int32_t kWidth>
struct alignas(1024) Panels {
  Tile<kRows, 64> panels[kWidth / 64];

  __device__ Bf16* at(int32_t row, int32_t column) {
    return panels[column / 64].at(row, column % 64);
  }

  /// See Tile::fill_async.
  template <int32_t kThreads, typename Source>
  __device__ void fill_async(int32_t thread, const Source& source) {
    constexpr int32_t kLanes = 64 / kVector;
    const int32_t column = thread % kLanes * kVector;
#pragma unroll 2
    for (int32_t row = thread / kLanes; row < kRows; row += kThreads / kLanes) {
      const Bf16* from = source(row);
#pragma unroll
      for (int32_t i = 0; i < kWidth / 64; ++i)
        copy_async(panels[i].at(row, column), from + i * 64 + column, from != nullptr);
    }
  }

  __device__ RightPair right_pair(int32_t row, int32_t column) const {
    return panels[column / 64].right_pair(row, column % 64);
  }
  __device__ RightPair right_pair_down(int32_t row, int32_t column) const {
    return panels[column / 64].right_pair_down(row, column % 64);
  }
};

/// An operand in shared memory whose terms run along its rows, and one whose terms run down.
enum class Across : uint64_t {};
enum class Down : uint64_t {};

/// Operands in one array differ by a constant in the low word alone, which costs one addition.
__device__ inline uint64_t descriptor(const void* array, uint32_t offset_bytes,
                                      uint32_t leading_bytes, uint32_t stride_bytes,
                                      bool is_swizzled) {
  const uint32_t low =
      ((shared_address(array) & 0x3FFFF) >> 4) + (offset_bytes >> 4 | leading_bytes >> 4 << 16);
  const uint32_t high = uint32_t{is_swizzled} << 30 | stride_bytes >> 4;
  uint64_t both = 0;
  asm volatile("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "r"(high));
  return both;
}

/// 16 columns of every row.
template <int32_t kRows>
__device__ Across describe(const Tile<kRows, 64>& tile, int32_t column) {
  return Across{descriptor(&tile, column * sizeof(Bf16), 16, 1024, true)};
}
template <int32_t kRows, int32_t kWidth>
__device__ Across describe(const Panels<kRows, kWidth>& tile, int32_t column) {
  const uint32_t offset = column / 64 * sizeof(tile.panels[0]) + column % 64 * sizeof(Bf16);
  return Across{descriptor(&tile, offset, 16, 1024, true)};
}
/// 16 rows of every column.
template <int32_t kRows, int32_t kWidth>
__device__ Down describe_down(const Panels<kRows, kWidth>& tile, int32_t row) {
  return Down{descriptor(&tile, row * 64 * sizeof(Bf16), sizeof(tile.panels[0]), 1024, true)};
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int32_t kPending>
__device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving work on these registers across a product that is in flight.
template <int32_t kCount>
__device__ void pin(float (&sums)[kCount][4]) {
#pragma unroll
  for (auto& four : sums) {
    asm volatile("" : "+f"(four[0]), "+f"(four[1]), "+f"(four[2]), "+f"(four[3])::"memory");
  }
}
template <int32_t kCount>
__device__ void pin(Left (&operands)[kCount]) {
#pragma unroll
  for (auto& [four] : operands) {
    asm volatile("" : "+r"(four[0]), "+r"(four[1]), "+r"(four[2]), "+r"(four[3])::"memory");
  }
}

// wgmma names each accumulator register, so every width needs its own text. The sums are operands
// 0 onwards, and `a` to `f` are the numbers of those after them.
// clang-format off
#define REPRISE_SUMS_1(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define REPRISE_SUMS_4(i) \
  REPRISE_SUMS_1(i), REPRISE_SUMS_1((i) + 1), REPRISE_SUMS_1((i) + 2), REPRISE_SUMS_1((i) + 3)
#define REPRISE_SUMS_8(i) REPRISE_SUMS_4(i), REPRISE_SUMS_4((i) + 4)
#define REPRISE_SUMS_16(i) REPRISE_SUMS_8(i), REPRISE_SUMS_8((i) + 8)
#define REPRISE_TEN(t) \
  "%" #t "0, %" #t "1, %" #t "2, %" #t "3, %" #t "4, %" #t "5, %" #t "6, %" #t "7, %" #t "8, %" #t "9, "
#define REPRISE_30 REPRISE_TEN() REPRISE_TEN(1) REPRISE_TEN(2)
#define REPRISE_60 REPRISE_30 REPRISE_TEN(3) REPRISE_TEN(4) REPRISE_TEN(5)
#define REPRISE_90 REPRISE_60 REPRISE_TEN(6) REPRISE_TEN(7) REPRISE_TEN(8)
#define REPRISE_120 REPRISE_90 REPRISE_TEN(9) REPRISE_TEN(10) REPRISE_TEN(11)
#define REPRISE_TYPED(types, width, registers, operands, flag, transposes, ...)                 \
  asm volatile("{ .reg .pred add;\nsetp.ne.b32 add, %" #flag ", 0;\n"                           \
               "wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." types " {" registers "}, " \
               operands ", add, 1, 1, " transposes "; }" : __VA_ARGS__)
#define REPRISE_PRODUCT(...)                                                                    \
  if constexpr (std::is_same_v<Element, Fp16>) { /* NOLINT(bugprone-branch-clone) */            \
    REPRISE_TYPED("f16.f16", __VA_ARGS__);                                                      \
  } else {                                                                                      \
    REPRISE_TYPED("bf16.bf16", __VA_ARGS__);                                                    \
  }
#define REPRISE_FROM_REGISTERS(Right, transposes, width, registers, a, b, c, d, e, f, ...)      \
  template <typename Element = Bf16>                                                            \
  __device__ void multiply_async(float (&sums)[(width) / 8][4], const Left& left, Right right,  \
                                 bool add) {                                                    \
    REPRISE_PRODUCT(width, registers, "{%" #a ", %" #b ", %" #c ", %" #d "}, %" #e, f,          \
                    transposes, __VA_ARGS__                                                     \
                    : "r"(left.parts[0]), "r"(left.parts[1]), "r"(left.parts[2]),               \
                      "r"(left.parts[3]), "l"(static_cast<uint64_t>(right)),                    \
                      "r"(static_cast<int32_t>(add)))                                           \
  }
#define REPRISE_E4M3(width, registers, a, b, c, d, e, f, ...)                                   \
  __device__ inline void multiply_e4m3_async(float (&sums)[(width) / 8][4], const Left& left,   \
                                             Across right, bool add) {                          \
    asm volatile("{ .reg .pred add;\nsetp.ne.b32 add, %" #f ", 0;\n"                            \
                 "wgmma.mma_async.sync.aligned.m64n" #width "k32.f32.e4m3.e4m3 {" registers     \
                 "}, {%" #a ", %" #b ", %" #c ", %" #d "}, %" #e ", add, 1, 1; }" : __VA_ARGS__ \
                 : "r"(left.parts[0]), "r"(left.parts[1]), "r"(left.parts[2]),                  \
                   "r"(left.parts[3]), "l"(static_cast<uint64_t>(right)),                       \
                   "r"(static_cast<int32_t>(add)));                                             \
  }
#define REPRISE_WGMMA(width, registers, a, b, c, d, e, f, ...)                                  \
  template <typename Element = Bf16>                                                            \
  __device__ void multiply_async(float (&sums)[(width) / 8][4], Across left, Across right,      \
                                 bool add) {                                                    \
    REPRISE_PRODUCT(width, registers, "%" #a ", %" #b, c, "0, 0", __VA_ARGS__                   \
                    : "l"(static_cast<uint64_t>(left)), "l"(static_cast<uint64_t>(right)),      \
                      "r"(static_cast<int32_t>(add)))                                           \
  }                                                                                             \
  REPRISE_E4M3(width, registers, a, b, c, d, e, f, __VA_ARGS__)                                 \
  REPRISE_FROM_REGISTERS(Across, "0", width, registers, a, b, c, d, e, f, __VA_ARGS__)          \
  REPRISE_FROM_REGISTERS(Down, "1", width, registers, a, b, c, d, e, f, __VA_ARGS__)

// sums (+)= left · right, for 64 rows and 16 terms, or 32 of E4M3.
REPRISE_WGMMA(8, "%0, %1, %2, %3", 4, 5, 6, 7, 8, 9, REPRISE_SUMS_1(0))
REPRISE_WGMMA(32, REPRISE_TEN() "%10, %11, %12, %13, %14, %15", 16, 17, 18, 19, 20, 21,
              REPRISE_SUMS_4(0))
REPRISE_WGMMA(64, REPRISE_30 "%30, %31", 32, 33, 34, 35, 36, 37, REPRISE_SUMS_8(0))
REPRISE_WGMMA(72, REPRISE_30 "%30, %31, %32, %33, %34, %35", 36, 37, 38, 39, 40, 41,
              REPRISE_SUMS_8(0), REPRISE_SUMS_1(8))
REPRISE_WGMMA(80, REPRISE_30 "%30, %31, %32, %33, %34, %35, %36, %37, %38, %39",
              40, 41, 42, 43, 44, 45, REPRISE_SUMS_8(0), REPRISE_SUMS_1(8), REPRISE_SUMS_1(9))
REPRISE_WGMMA(96, REPRISE_30 REPRISE_TEN(3) "%40, %41, %42, %43, %44, %45, %46, %47",
              48, 49, 50, 51, 52, 53, REPRISE_SUMS_8(0), REPRISE_SUMS_4(8))
REPRISE_WGMMA(128, REPRISE_60 "%60, %61, %62, %63", 64, 65, 66, 67, 68, 69, REPRISE_SUMS_16(0))
REPRISE_WGMMA(192, REPRISE_90 "%90, %91, %92, %93, %94, %95", 96, 97, 98, 99, 100, 101,
              REPRISE_SUMS_16(0), REPRISE_SUMS_8(16))
REPRISE_WGMMA(256, REPRISE_120 "%120, %121, %122, %123, %124, %125, %126, %127",
              128, 129, 130, 131, 132, 133, REPRISE_SUMS_16(0), REPRISE_SUMS_16(16))
// clang-format on

}  // namespace reprise::cuda
