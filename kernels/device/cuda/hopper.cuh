#pragma once

// sm_90a alone: barriers in shared memory, the copy engine (TMA) and warpgroup products (wgmma).

#include <cuda.h>

#include "kernels/device/cuda/tile.cuh"

namespace reprise::cuda {

inline constexpr int32_t kWarpgroup = 4 * kWarp;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

/// A phase ends when its arrivals, and the bytes that they announced, have all come.
class Barrier {
 public:
  __device__ void init(int32_t arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  __device__ void arrive_expecting(uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  /// Arrives at this barrier's twin in block `rank` of the cluster.
  __device__ void arrive_in(uint32_t rank) {
    asm volatile(
        "{ .reg .b32 twin;\n"
        "mapa.shared::cluster.u32 twin, %0, %1;\n"
        "mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(address()),
        "r"(rank)
        : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  /// Waits for the end of the phase with that parity.
  __device__ void await(uint32_t parity) const {
    uint32_t ended = 0;
    while (ended == 0) {  // NOLINT(bugprone-infinite-loop): the instruction sets it
      asm volatile(
          "{ .reg .pred p;\n"
          "mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;\n"
          "selp.b32 %0, 1, 0, p; }"
          : "=r"(ended)
          : "r"(address()), "r"(parity)
          : "memory");
    }
  }

  __device__ uint32_t address() const { return shared_address(&word_); }

 private:
  uint64_t word_;
};

/// Walks round a ring of stages.
template <int32_t kStages>
struct RingPosition {
  int32_t stage = 0;
  uint32_t parity = 0;

  __device__ void advance() {
    if (++stage < kStages) return;
    stage = 0;
    parity ^= 1;
  }
};

__device__ inline void load_box(void* to, const CUtensorMap& map, int32_t x, int32_t y,
                                Barrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4}], [%2];" ::"r"(shared_address(to)),
      "l"(&map), "r"(landed.address()), "r"(x), "r"(y)
      : "memory");
}

/// Writes to `to`, and signals `landed`, in both blocks of a cluster of two.
__device__ inline void load_box_for_pair(void* to, const CUtensorMap& map, int32_t x, int32_t y,
                                         Barrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%3, %4}], [%2], %5;" ::"r"(shared_address(to)),
      "l"(&map), "r"(landed.address()), "r"(x), "r"(y), "h"(uint16_t{3})
      : "memory");
}

/// Describes 16 columns of a tile to wgmma: the 128-byte swizzle, 1,024 bytes for each 8 rows.
template <int32_t kRows>
__device__ uint64_t describe(const Tile<kRows, 64>& tile, int32_t column) {
  constexpr uint64_t kLayout = uint64_t{1} << 62 | uint64_t{1024 >> 4} << 32 | 1 << 16;
  return kLayout | (shared_address(tile.elements + column) & 0x3FFFF) >> 4;
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int32_t kPending>
__device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving uses of the sums across a product that is in flight.
template <int32_t kCount>
__device__ void pin(float (&sums)[kCount][4]) {
#pragma unroll
  for (auto& four : sums) {
    asm volatile("" : "+f"(four[0]), "+f"(four[1]), "+f"(four[2]), "+f"(four[3])::"memory");
  }
}

// wgmma names each accumulator register, so every width needs its own text.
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
#define REPRISE_120 \
  REPRISE_60 REPRISE_TEN(6) REPRISE_TEN(7) REPRISE_TEN(8) REPRISE_TEN(9) REPRISE_TEN(10) REPRISE_TEN(11)
#define REPRISE_WGMMA(width, registers, operands, flag, ...)                                    \
  __device__ inline void multiply_async(float (&sums)[(width) / 8][4], uint64_t left,           \
                                        uint64_t right, bool add) {                             \
    asm volatile("{ .reg .pred add;\nsetp.ne.b32 add, " flag ", 0;\n"                           \
                 "wgmma.mma_async.sync.aligned.m64n" #width "k16.f32.bf16.bf16 {" registers     \
                 "}, " operands ", add, 1, 1, 0, 0; }"                                          \
                 : __VA_ARGS__ : "l"(left), "l"(right), "r"(static_cast<int32_t>(add)));        \
  }

// sums (+)= left · rightᵀ, for 64 rows and 16 terms.
REPRISE_WGMMA(32, REPRISE_TEN() "%10, %11, %12, %13, %14, %15", "%16, %17", "%18", REPRISE_SUMS_4(0))
REPRISE_WGMMA(64, REPRISE_30 "%30, %31", "%32, %33", "%34", REPRISE_SUMS_8(0))
REPRISE_WGMMA(128, REPRISE_60 "%60, %61, %62, %63", "%64, %65", "%66", REPRISE_SUMS_16(0))
REPRISE_WGMMA(256, REPRISE_120 "%120, %121, %122, %123, %124, %125, %126, %127", "%128, %129",
              "%130", REPRISE_SUMS_16(0), REPRISE_SUMS_16(16))
// clang-format on

#endif

}  // namespace reprise::cuda
