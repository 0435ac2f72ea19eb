#include <algorithm>

#include "kernels/device/cuda/gpu.h"
#include "kernels/device/cuda/thread.cuh"
#include "kernels/fetch_picked/fetch_picked.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kFetchWarps = 4;

using Outcome = LineCache::Claim::Outcome;

/// A warp copies a line's `count` units, of which `offset_of` gives the places in a page.
template <typename Unit, typename Offset>
__device__ void copy_units(std::byte* place, const std::byte* host, Unit* line, Outcome outcome,
                           int32_t count, const Offset& offset_of) {
  // A load from the host takes microseconds, so all of a batch go before its stores.
  constexpr int32_t kBatch = 8;
  for (int32_t first = lane_index(); first < count; first += kBatch * kWarp) {
    Unit held[kBatch];
#pragma unroll
    for (int32_t i = 0; i < kBatch; ++i) {
      if (const int32_t at = first + i * kWarp; at < count) {
        held[i] =
            __ldcv(outcome == Outcome::kHit ? line + at
                                            : reinterpret_cast<const Unit*>(host + offset_of(at)));
      }
    }
#pragma unroll
    for (int32_t i = 0; i < kBatch; ++i) {
      if (const int32_t at = first + i * kWarp; at < count) {
        *reinterpret_cast<Unit*>(place + offset_of(at)) = held[i];
        if (outcome == Outcome::kMiss) line[at] = held[i];
      }
    }
  }
}

__device__ bool exchange_tag(uint64_t* tag, uint64_t expected, uint64_t wanted) {
  // NOLINTNEXTLINE(google-runtime-int): CUDA has the function only for this type
  return atomicCAS(reinterpret_cast<unsigned long long*>(tag), expected, wanted) == expected;
}

// A warp for each line.
__global__ __launch_bounds__(kFetchWarps* kWarp) void fetch_picked(
    const __grid_constant__ FetchPickedArgs args) {
  await_inputs();
  const StepTable& table = *args.step.table;
  if (table.streamed.count == table.whole_count) return;
  const int32_t each = args.needs_of_row();
  for (int32_t item = blockIdx.x * kFetchWarps + warp_index(); item < table.rows.count * each;
       item += gridDim.x * kFetchWarps) {
    const FetchPickedArgs::Need need = args.need(item / each, item % each);
    if (need.page == nullptr) continue;
    LineCache::Claim claim = {};
    if (lane_index() == 0) {
      claim = args.cache.claim(need.page->version, need.first_row, table.epoch,
                               [](uint64_t* tag, uint64_t expected, uint64_t wanted) {
                                 return exchange_tag(tag, expected, wanted);
                               });
    }
    const auto outcome =
        static_cast<Outcome>(__shfl_sync(kWholeWarp, static_cast<int32_t>(claim.outcome), 0));
    if (outcome == Outcome::kShared) continue;
    auto* line = reinterpret_cast<uint4*>(
        args.cache.lines + __shfl_sync(kWholeWarp, claim.line, 0) * args.line_bytes());
    auto* place = args.pages.at<std::byte>(need.page->place);
    const std::byte* host = need.page->host + args.offset;
    copy_units(place, host, line, outcome, args.vectors(),
               [&](int32_t at) { return args.vector_offset(at, need.first_row); });
    copy_units(place, host, reinterpret_cast<uint16_t*>(line + args.vectors()), outcome,
               args.scales(), [&](int32_t at) { return args.scale_offset(at, need.first_row); });
  }
}

}  // namespace

void launch(const Gpu& gpu, const FetchPickedArgs& args) {
  const int32_t blocks = divide_up(args.step.bucket * args.needs_of_row(), kFetchWarps);
  enqueue(gpu, fetch_picked, {dim3(std::min(blocks, 8 * gpu.multiprocessors)), kFetchWarps * kWarp},
          args);
}

}  // namespace reprise::cuda
