#pragma once

// sm_90a alone: barriers in shared memory, and the copy engine (TMA).

#include <cuda.h>

#include "kernels/device/cuda/wgmma.cuh"

namespace reprise::cuda {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool kIsHopperCode = true;
#else
inline constexpr bool kIsHopperCode = false;
#endif

__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

/// True in one lane, always the same. The compiler knows that, and gives it the uniform registers
/// that the copy engine takes without a loop over lanes. The whole warp calls it.
__device__ inline bool is_elected() {
  uint32_t elected = 0;
  asm volatile("{ .reg .pred p;\nelect.sync _|p, 0xFFFFFFFF;\nselp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

/// A phase ends when its arrivals, and the bytes that they announced, have all come.
class Barrier {
 public:
  __device__ void init(int32_t arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  __device__ void expect(uint32_t bytes) {
    asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(bytes)
                 : "memory");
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

__device__ inline void load_box(void* to, const CUtensorMap& map, int3 at, Barrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5}], [%2];" ::"r"(shared_address(to)),
      "l"(&map), "r"(landed.address()), "r"(at.x), "r"(at.y), "r"(at.z)
      : "memory");
}

/// Writes to `to`, and signals `landed`, in both blocks of a cluster of two.
__device__ inline void load_box_for_pair(void* to, const CUtensorMap& map, int3 at,
                                         Barrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%3, %4, %5}], [%2], %6;" ::"r"(shared_address(to)),
      "l"(&map), "r"(landed.address()), "r"(at.x), "r"(at.y), "r"(at.z), "h"(uint16_t{3})
      : "memory");
}

/// For a map whose axes are a panel's columns, its rows, the panels and the blocks of a heap.
__device__ inline void load_panels(void* to, const CUtensorMap& map, uint32_t block,
                                   Barrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %3, %3, %4}], [%2];" ::"r"(shared_address(to)),
      "l"(&map), "r"(landed.address()), "r"(0), "r"(block)
      : "memory");
}

__device__ inline void load_bytes(void* to, const void* from, uint32_t bytes, Barrier& landed) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(to)),
      "l"(from), "r"(bytes), "r"(landed.address())
      : "memory");
}

/// Shows wgmma and the copy engine the writes to shared memory that this thread has made or
/// awaited.
__device__ inline void publish_writes() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// The same, once its `copy_async` have landed.
__device__ inline void publish_copies() {
  commit_copies();
  await_copies();
  publish_writes();
}

/// Adds at L2, and rounds like `add_flushing`.
__device__ inline void add_in_memory([[maybe_unused]] float4& sums, [[maybe_unused]] float4 terms) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(&sums), "f"(terms.x),
               "f"(terms.y), "f"(terms.z), "f"(terms.w)
               : "memory");
#endif
}

/// The opposite of Tile::left.
template <int32_t kRows, int32_t kWidth>
__device__ void store_left(Tile<kRows, kWidth>& tile, int32_t row, int32_t column, const Left& a) {
  Bf16* mine = tile.at(row + lane_index() % 16, column + lane_index() / 16 * 8);
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                   shared_address(mine)),
               "r"(a.parts[0]), "r"(a.parts[1]), "r"(a.parts[2]), "r"(a.parts[3])
               : "memory");
}

/// Transposes each part. Lane 8p + i names the place of row i of part p.
__device__ inline void store_parts_down(void* row, const Left& a) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                   shared_address(row)),
               "r"(a.parts[0]), "r"(a.parts[1]), "r"(a.parts[2]), "r"(a.parts[3])
               : "memory");
}

/// The opposite of Tile::left_down.
template <int32_t kRows, int32_t kWidth>
__device__ void store_down(Tile<kRows, kWidth>& tile, int32_t row, int32_t column, const Left& a) {
  store_parts_down(
      tile.at(row + lane_index() % 8 + lane_index() / 16 * 8, column + (lane_index() & 8)), a);
}

}  // namespace reprise::cuda
