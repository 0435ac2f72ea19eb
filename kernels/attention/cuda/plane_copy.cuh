#pragma once

#include "kernels/device/cuda/hopper.cuh"
#include "kernels/kv/coded_plane.h"

namespace reprise::cuda::attention {

/// Brings a head's coded keys, or its values, to shared memory: the codes, and then the scales.
/// The host works out the offsets, which would otherwise hold up a warp for every plane.
class PlaneCopy {
 public:
  PlaneCopy(const AttentionShape& shape, bool values)
      : encoding_(shape.kv.of(values)),
        codes_{kv::codes_offset(shape, 0, values), kv::code_strips(shape, 1) * kv::kCodeStripBytes,
               kv::code_strips(encoding_, shape.head_size) * kv::kCodeStripBytes},
        scales_{kv::scales_offset(shape, 0, values),
                kv::scale_strips(shape, 1) * kv::kScaleStripBytes,
                kv::scale_strips(encoding_, shape.head_size) * kv::kScaleStripBytes} {}

  __device__ KvEncoding encoding() const { return encoding_; }
  __device__ bool has_scales() const { return scales_.bytes != 0; }
  __device__ int32_t bytes() const { return codes_.bytes + scales_.bytes; }

  __device__ kv::CodedPlane in_page(std::byte* page, int32_t head) const {
    return {encoding_, page + codes_.of(head), page + scales_.of(head)};
  }
  __device__ kv::CodedPlane in_copy(std::byte* copy) const {
    return {encoding_, copy, copy + codes_.bytes};
  }

  /// By one thread, through the copy engine.
  __device__ void start(std::byte* to, std::byte* page, int32_t head, Barrier& landed) const {
    landed.arrive_expecting(bytes());
    load_bytes(to, page + codes_.of(head), codes_.bytes, landed);
    if (has_scales()) load_bytes(to + codes_.bytes, page + scales_.of(head), scales_.bytes, landed);
  }
  /// By a whole block.
  template <int32_t kThreads>
  __device__ void start(std::byte* to, std::byte* page, int32_t head) const {
    const kv::CodedPlane from = in_page(page, head);
    const int32_t own = threadIdx.x * kVectorBytes;
    for (int32_t at = own; at < codes_.bytes; at += kThreads * kVectorBytes)
      copy_async(to + at, from.codes + at);
    if (own < scales_.bytes) copy_async(to + codes_.bytes + own, from.scales + own);
  }
  /// By a whole block, of which each thread brings a share of row `threadIdx.x % kPageRows`. It
  /// takes that from `row` of its own page.
  template <int32_t kThreads>
  __device__ void gather(std::byte* to, std::byte* page, int32_t head, int32_t row) const {
    constexpr int32_t kStripsAtOnce = kThreads / kPageRows;
    const kv::CodedPlane from = in_page(page, head);
    const int32_t distance = row - static_cast<int32_t>(threadIdx.x % kPageRows);
    for (int32_t at = threadIdx.x * kVectorBytes; at < codes_.bytes;
         at += kStripsAtOnce * kv::kCodeStripBytes)
      copy_async(to + at, from.codes + at + distance * int32_t{kVectorBytes});
    auto* scales = reinterpret_cast<uint16_t*>(to + codes_.bytes);
#pragma unroll 4
    for (int32_t at = threadIdx.x; 2 * at < scales_.bytes; at += kThreads)
      scales[at] = reinterpret_cast<const uint16_t*>(from.scales)[at + distance];
  }

 private:
  /// Bytes of a page.
  struct Stretch {
    int32_t first = 0;
    int32_t head_stride = 0;
    int32_t bytes = 0;

    __device__ uint32_t of(int32_t head) const { return first + head * head_stride; }
  };

  KvEncoding encoding_{};
  Stretch codes_;
  Stretch scales_;
};

}  // namespace reprise::cuda::attention
