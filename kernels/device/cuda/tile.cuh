#pragma once

// Tiles of bf16 in shared memory, and the warp-wide tensor core product over them.
//
// In an 8 × 8 part of any fragment, a lane holds row `fragment_row()` and the two columns from
// `fragment_column()`. An accumulator is 16 × 8: elements 0 and 1, then 2 and 3 eight rows down.

#include <concepts>

#include "kernels/device/cuda/thread.cuh"

namespace reprise::cuda {

__device__ inline int32_t fragment_row() { return lane_index() / 4; }
__device__ inline int32_t fragment_column() { return lane_index() % 4 * 2; }

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Starts a copy of 16 bytes. If not `present` it writes zeros and reads nothing.
__device__ inline void copy_async(void* shared, const void* global, bool present = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
               "l"(global), "r"(present ? 16 : 0)
               : "memory");
}
/// The same for 4 bytes.
__device__ inline void copy_word_async(void* shared, const void* global, bool present) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(shared)),
               "l"(global), "r"(present ? 4 : 0)
               : "memory");
}
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all of this thread's committed groups but the last `kPending`.
template <int32_t kPending = 0>
__device__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// The left operand, 16 × 16: top left, bottom left, top right, bottom right.
struct Left {
  uint32_t parts[4];

  /// From two accumulators side by side.
  __device__ static Left from(const float (&a)[4], const float (&b)[4]) {
    return {{pack(a[0], a[1]), pack(a[2], a[3]), pack(b[0], b[1]), pack(b[2], b[3])}};
  }
};

/// The right operand, transposed: 8 outputs × 16 terms.
struct Right {
  uint32_t parts[2];
};

/// Two right operands, for 16 outputs.
struct alignas(16) RightPair {
  Right halves[2];
};

#define REPRISE_MMA(types)                                                                   \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." types                                         \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "                                            \
      "{%8, %9}, {%0, %1, %2, %3};"                                                          \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                               \
      : "r"(a.parts[0]), "r"(a.parts[1]), "r"(a.parts[2]), "r"(a.parts[3]), "r"(b.parts[0]), \
        "r"(b.parts[1]))

/// `Element` says what the operands' bits mean.
template <typename Element = Bf16>
__device__ void multiply_add(float (&sum)[4], const Left& a, const Right& b) {
  // NOLINTNEXTLINE(bugprone-branch-clone): the instructions differ
  if constexpr (std::is_same_v<Element, Fp16>) {
    REPRISE_MMA("f16.f16");
  } else {
    REPRISE_MMA("bf16.bf16");
  }
}

/// Adds to sums[0] and sums[1].
template <typename Element = Bf16>
__device__ void multiply_add(float (*sums)[4], const Left& a, const RightPair& b) {
  multiply_add<Element>(sums[0], a, b.halves[0]);
  multiply_add<Element>(sums[1], a, b.halves[1]);
}

/// Transposes an 8 × 8 part.
__device__ inline uint32_t transposed(uint32_t part) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(part));
  return part;
}

__device__ inline RightPair as_pair(const Left& four) {
  return {{{{four.parts[0], four.parts[1]}}, {{four.parts[2], four.parts[3]}}}};
}

/// Four 8 × 8 parts from shared memory. Each lane names one of their rows.
template <bool kTransposed>
__device__ Left load_parts(const void* mine) {
  Left a;
  if constexpr (kTransposed) {  // NOLINT(bugprone-branch-clone): the instructions differ
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a.parts[0]), "=r"(a.parts[1]), "=r"(a.parts[2]), "=r"(a.parts[3])
                 : "r"(shared_address(mine))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a.parts[0]), "=r"(a.parts[1]), "=r"(a.parts[2]), "=r"(a.parts[3])
                 : "r"(shared_address(mine))
                 : "memory");
  }
  return a;
}

/// Vectors are permuted within a row, so that eight rows of one column hit different banks. At a
/// width of 64 this is the 128-byte swizzle of wgmma.
template <int32_t kRows, int32_t kWidth>
struct alignas(128) Tile {
  static constexpr int32_t kRowVectors = kWidth / kVector;

  Bf16 elements[kRows * kWidth];

  REPRISE_ANYWHERE static int32_t offset(int32_t row, int32_t column) {
    const int32_t swizzle = kRowVectors >= 8 ? row & 7 : (row >> 1) & 3;
    return row * kWidth + (column ^ (swizzle * kVector));
  }
  __device__ Bf16* at(int32_t row, int32_t column) { return elements + offset(row, column); }
  __device__ const Bf16* at(int32_t row, int32_t column) const {
    return elements + offset(row, column);
  }

  /// Starts to copy every row from `source(row)`, or zeros where that is null. `thread` is one of
  /// `kThreads` that share the work.
  template <int32_t kThreads, std::invocable<int32_t> Source>
  __device__ void fill_async(int32_t thread, const Source& source) {
    fill_async<kThreads>(thread, source, [](int32_t) { return true; });
  }
  /// Leaves the rows that are not `wanted` as they are.
  template <int32_t kThreads, std::invocable<int32_t> Source, typename Wanted>
  __device__ void fill_async(int32_t thread, const Source& source, const Wanted& wanted) {
    constexpr int32_t kRowsAtOnce = kThreads / kRowVectors;
    const int32_t column = thread % kRowVectors * kVector;
#pragma unroll
    for (int32_t first = 0; first < kRows; first += kRowsAtOnce) {
      const int32_t row = first + thread / kRowVectors;
      if (kRows % kRowsAtOnce != 0 && row >= kRows) break;
      if (!wanted(row)) continue;
      const Bf16* from = source(row);
      copy_async(at(row, column), from + column, from != nullptr);
    }
  }
  /// From rows that are all there, `pitch` elements apart.
  template <int32_t kThreads>
  __device__ void fill_async(uint32_t thread, const Bf16* rows, int64_t pitch) {
    constexpr int32_t kRowsAtOnce = kThreads / kRowVectors;
    static_assert(kRows % kRowsAtOnce == 0);
    const int32_t row = thread / kRowVectors;
    const int32_t column = thread % kRowVectors * kVector;
    rows += row * pitch + column;
#pragma unroll
    for (int32_t first = 0; first < kRows; first += kRowsAtOnce)
      copy_async(at(first + row, column), rows + first * pitch);
  }

  // Each takes the corner of what it loads. The plain forms sum along a row of the tile, and the
  // `down` forms along a column.

  __device__ Left left(int32_t row, int32_t column) const {
    return load_parts<false>(at(row + lane_index() % 16, column + lane_index() / 16 * 8));
  }
  __device__ Left left_down(int32_t row, int32_t column) const {
    return load_parts<true>(across_first(row, column));
  }
  __device__ RightPair right_pair(int32_t row, int32_t column) const {
    return as_pair(load_parts<false>(across_first(row, column)));
  }
  __device__ RightPair right_pair_down(int32_t row, int32_t column) const {
    return as_pair(load_parts<true>(at(row + lane_index() % 16, column + lane_index() / 16 * 8)));
  }
  /// Rows past the tile's end repeat its last one.
  __device__ Right right(int32_t row, int32_t column) const {
    const Bf16* mine = at(min(row + lane_index() % 8, kRows - 1), column + (lane_index() & 8));
    Right b;
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(b.parts[0]), "=r"(b.parts[1])
                 : "r"(shared_address(mine))
                 : "memory");
    return b;
  }

 private:
  __device__ const Bf16* across_first(int32_t row, int32_t column) const {
    return at(row + lane_index() % 8 + lane_index() / 16 * 8, column + (lane_index() & 8));
  }
};

}  // namespace reprise::cuda
