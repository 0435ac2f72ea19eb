#pragma once

// The rings that bring a segment's planes, keys and values in turn, to a block of the splits. With
// `kBulk` the copy engine fills them, which leaves the warps to their arithmetic.
//
// The whole block makes a ring, before a barrier. It loads planes in order, with one group of
// copies for each, and at most `stages() - 1` ahead. To take one it calls `await`, passes a
// barrier, and calls `take`, which shows it the plane from a corner on.

#include "kernels/attention/cuda/queries.cuh"
#include "kernels/kv/coded_tile.cuh"

namespace reprise::cuda::attention {

struct Corner {
  int32_t row;
  int32_t column;
};

template <int32_t kHead, int32_t kStages, bool kOnHopper>
class PlainRing {
 public:
  using Element = Bf16;
  static constexpr int32_t kBarriers = kStages;
  using Shared = Panels<kPageRows, kHead>[kStages];

  __device__ PlainRing(const PagedArgs& launch, Barrier* landed)
      : map_(launch.pages), landed_(landed) {
    if constexpr (kBulk) {
      if (threadIdx.x < kStages) landed[threadIdx.x].init(1);
    }
  }

  __device__ static int32_t stages() { return kStages; }

  __device__ void load(const Queries& queries, int32_t plane, int32_t page, BlockId block) {
    auto& slot = slot_of(plane);
    const bool values = plane % 2 == 1;
    if constexpr (kBulk) {
      if (!queries.needs_zeros(page, values)) {
        if (threadIdx.x == 0)
          queries.load_page(slot, map_, block, values, landed_[plane % kStages]);
        in_bulk_ |= 1 << plane % kStages;
        return;
      }
    }
    queries.load_page<Bf16>(slot, page, block, values);
  }

  __device__ static void await() { await_copies<kStages - 2>(); }

  template <typename Visit>
  __device__ void take(const Queries&, int32_t plane, int32_t, Corner corner, const Visit& visit) {
    if constexpr (kBulk) {
      if (const uint32_t bit = 1 << plane % kStages; (in_bulk_ & bit) != 0) {
        landed_[plane % kStages].await((parities_ & bit) != 0 ? 1 : 0);
        parities_ ^= bit;
        in_bulk_ ^= bit;
      } else {
        publish_copies();
      }
    }
    visit(View{slot_of(plane), corner});
  }

 protected:
  __device__ static Panels<kPageRows, kHead>& slot_of(int32_t plane) {
    return shared_memory<Shared>()[plane % kStages];
  }

 private:
  static constexpr bool kBulk = kOnHopper && kIsHopperCode;

  struct View {
    const Panels<kPageRows, kHead>& plane;
    Corner corner;

    __device__ RightPair right_pair(int32_t row, int32_t column) const {
      return plane.right_pair(corner.row + row, corner.column + column);
    }
    __device__ RightPair right_pair_down(int32_t row, int32_t column) const {
      return plane.right_pair_down(corner.row + row, corner.column + column);
    }
  };

  const CUtensorMap& map_;
  Barrier* landed_;
  /// A bit for each slot.
  uint32_t in_bulk_ = 0;
  uint32_t parities_ = 0;
};

/// Holds planes as they are stored, so a small format has more stages than `kLeastStages`.
template <int32_t kHead, int32_t kLeastStages, bool kOnHopper>
class CodedRing {
 public:
  using Element = Fp16;
  static constexpr int32_t kBarriers = 8;
  using Shared = std::byte[kLeastStages * kHead * kPageRows * sizeof(Fp16)];

  __device__ CodedRing(const PagedArgs& launch, Barrier* landed)
      : planes_(launch.planes),
        landed_(landed),
        slot_bytes_(max(planes_[0].bytes(), planes_[1].bytes())),
        stages_(min(static_cast<int32_t>(sizeof(Shared) / slot_bytes_), kBarriers)) {
    if constexpr (kBulk) {
      if (threadIdx.x < kBarriers) landed[threadIdx.x].init(1);
    }
  }

  __device__ int32_t stages() const { return stages_; }

  __device__ void load(const Queries& queries, int32_t plane, int32_t, BlockId block) {
    const PlaneCopy& copy = copy_of(plane);
    auto* page = queries.args.pages.at<std::byte>(block);
    if constexpr (kBulk) {
      Barrier& landed = landed_[loading_];
      std::byte* to = take_free_slot();
      if (threadIdx.x == 0) copy.start(to, page, queries.kv_head, landed);
    } else {
      copy.start<kThreads>(take_free_slot(), page, queries.kv_head);
    }
  }

  __device__ void await() const {
    if constexpr (!kBulk) {
      // The count must be a constant, and may be lower than `stages_ - 2`.
      if (stages_ > kLeastStages) return await_copies<kLeastStages - 1>();
      await_copies<kLeastStages - 2>();
    }
  }

  template <typename Visit>
  __device__ void take(const Queries& queries, int32_t plane, int32_t page, Corner corner,
                       const Visit& visit) {
    if constexpr (kBulk) landed_[taking_].await(parity_);
    // The mask hides the keys past the end.
    const int32_t present = plane % 2 == 1 ? queries.rows_in(page) : INT32_MAX;
    const kv::CodedPlane copy = planes_[plane % 2].in_copy(slot(taking_));
    kv::with_codec(copy.encoding, [&]<typename Codec>(Codec) {
      visit(CodedTile<Codec>(copy, corner.row, corner.column, present));
    });
    if (++taking_ < stages_) return;
    taking_ = 0;
    parity_ ^= 1;
  }

 protected:
  __device__ const PlaneCopy& copy_of(int32_t plane) const { return planes_[plane % 2]; }
  __device__ std::byte* take_free_slot() {
    std::byte* free = slot(loading_);
    if (++loading_ == stages_) loading_ = 0;
    return free;
  }

 private:
  static constexpr bool kBulk = kOnHopper && kIsHopperCode;

  __device__ std::byte* slot(int32_t stage) const {
    return shared_memory<Shared>() + stage * slot_bytes_;
  }

  const PlaneCopy* planes_;
  Barrier* landed_;
  uint32_t slot_bytes_;
  int32_t stages_;
  int32_t loading_ = 0;
  int32_t taking_ = 0;
  uint32_t parity_ = 0;
};

}  // namespace reprise::cuda::attention
