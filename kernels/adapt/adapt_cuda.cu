// Two kernels: `shrink` leaves A x in the workspace, as sums over slices of the columns, and
// `expand` adds B times that. A decode step has a few tiles, so both spread one tile over many
// blocks.
//
// Neither uses shared memory for its operands. A tensor core may take its terms in any order that
// both operands agree on, so each lane simply loads neighbouring ones.
//
// A decode step's time here is the latency of loads. So both find and load the adapter's values
// before they wait for their inputs, and make their other loads in batches.

#include <algorithm>

#include "kernels/adapt/adapt.h"
#include "kernels/device/cuda/gpu.h"
#include "kernels/device/cuda/tile.cuh"

namespace reprise::cuda {
namespace {

constexpr int32_t kSlices = 4;
constexpr int32_t kShrinkWarps = 16;
/// Blocks that share out the steps of a site's rank.
constexpr int32_t kStepsAtOnce = 4;
/// The columns of a warp's load.
constexpr int32_t kChunk = 4 * kVector;
constexpr int32_t kChunksAtOnce = 3;
constexpr int32_t kExpandWarps = 4;
/// The outputs of a panel that a lane has.
constexpr int32_t kLaneOutputs = kAdapterPanelOutputs / 4;

/// One row's sums for one step of the rank.
struct StepSums {
  float slices[kSlices][kRankStep];
};

__device__ StepSums& sums_of(const AdaptArgs& args, int32_t row, int32_t step) {
  return reinterpret_cast<StepSums*>(args.workspace)[int64_t{step} * args.step.limits.rows + row];
}

/// The lane's two rows of a fragment. Those past the tile's count repeat its last.
__device__ int2 rows_of(const AdapterTile& tile) {
  return {tile.rows[min(fragment_row(), tile.count - 1)],
          tile.rows[min(fragment_row() + 8, tile.count - 1)]};
}

/// Whole chunks, so that a slice may be empty.
__device__ int32_t slice_width(const AdaptArgs& args) {
  return round_up(divide_up(args.x.width, kSlices), kChunk);
}

__device__ void shrink_step(const AdaptArgs& args, const AdapterTile& tile, const Bf16* a,
                            float (&sums)[2][4]) {
  const int2 rows = rows_of(tile);
  const int32_t first = blockIdx.y * slice_width(args);
  const int32_t end = min(first + slice_width(args), args.x.width);
  for (int32_t start = first + warp_index() * kChunk; start < end;
       start += kChunksAtOnce * kShrinkWarps * kChunk) {
    const auto load = [&](const Bf16* row, int32_t chunk) {
      const int32_t column = start + chunk * kShrinkWarps * kChunk + lane_index() % 4 * kVector;
      return column < end ? *reinterpret_cast<const uint4*>(row + column) : uint4{};
    };
    uint4 terms[kChunksAtOnce][2];
#pragma unroll
    for (int32_t i = 0; i < 2 * kChunksAtOnce; ++i)
      terms[i / 2][i % 2] = load(a + int64_t{i % 2 * 8 + fragment_row()} * args.x.width, i / 2);
    await_inputs();
    uint4 x[kChunksAtOnce][2];
#pragma unroll
    for (int32_t i = 0; i < 2 * kChunksAtOnce; ++i)
      x[i / 2][i % 2] = load(args.x[i % 2 == 0 ? rows.x : rows.y], i / 2);
#pragma unroll
    for (int32_t i = 0; i < 2 * kChunksAtOnce; ++i) {
      const auto& [top, bottom] = x[i / 2];
      const uint4 own = terms[i / 2][i % 2];
      multiply_add(sums[i % 2], {{top.x, bottom.x, top.y, bottom.y}}, Right{{own.x, own.y}});
      multiply_add(sums[i % 2], {{top.z, bottom.z, top.w, bottom.w}}, Right{{own.z, own.w}});
    }
  }
  // For a warp without columns.
  await_inputs();
}

/// A kernel's end must imply that of the earlier ones. Other blocks leave at once, and make room.
__device__ void await_inputs_in_first_block() {
  if (blockIdx.x + blockIdx.y + blockIdx.z == 0) await_inputs();
}

__device__ void prefetch_a(const AdaptArgs& args, const AdapterTile& tile) {
  const SiteView site(tile.adapter, args.site);
  const int32_t rank = blockIdx.z * kRankStep + threadIdx.x;
  const int32_t first = blockIdx.y * slice_width(args);
  const int32_t columns = min(slice_width(args), args.x.width - first);
  if (threadIdx.x < kRankStep && rank < site.rank() && columns > 0)
    prefetch(site.a() + int64_t{rank} * args.x.width + first, columns * sizeof(Bf16));
}

// The grid is tiles × slices × steps.
__global__ __launch_bounds__(kShrinkWarps* kWarp,
                             1) void shrink(const __grid_constant__ AdaptArgs args) {
  __shared__ float warp_sums[kShrinkWarps][kAdapterTileRows * kRankStep];
  const Section<AdapterTile>& tiles = args.step.table->adapter_tiles;
  let_next_start();
  if (blockIdx.x < tiles.count) prefetch_a(args, tiles[blockIdx.x]);
  for (int32_t index = blockIdx.x; index < tiles.count; index += gridDim.x) {
    const AdapterTile& tile = tiles[index];
    const SiteView site(tile.adapter, args.site);
    for (int32_t step = blockIdx.z; step * kRankStep < site.rank(); step += kStepsAtOnce) {
      float sums[2][4] = {};
      shrink_step(args, tile, site.a() + int64_t{step} * kRankStep * args.x.width, sums);
#pragma unroll
      for (int32_t i = 0; i < 8; ++i) {
        const int32_t row = fragment_row() + i % 4 / 2 * 8;
        warp_sums[warp_index()][row * kRankStep + i / 4 * 8 + fragment_column() + i % 2] =
            sums[i / 4][i % 4];
      }
      __syncthreads();
      if (const int32_t row = threadIdx.x / kRankStep; row < tile.count) {
        float sum = 0;
        for (const auto& of_warp : warp_sums) sum += of_warp[threadIdx.x];
        sums_of(args, tile.rows[row], step).slices[blockIdx.y][threadIdx.x % kRankStep] = sum;
      }
      __syncthreads();
    }
  }
  await_inputs_in_first_block();
}

/// The lane's four terms of a step, in bf16.
__device__ uint2 shrunk_terms(const StepSums& sums) {
  float4 total = {};
  for (const auto& slice : sums.slices) {
    const float4 part = reinterpret_cast<const float4*>(slice)[lane_index() % 4];
    total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
  }
  return {pack(total.x, total.y), pack(total.z, total.w)};
}

__device__ void add_one(Bf16& to, float value) { to = narrow(widen(to) + value); }
__device__ void add_one(float& to, float value) { to += value; }

/// A lane's outputs in one row, of which `count` exist.
template <typename Element>
class LaneOutputs {
 public:
  __device__ LaneOutputs(Element* first, int32_t count) : first_(first), count_(count) {
#pragma unroll
    for (int32_t at = 0; at < kLaneOutputs; at += kVector) {
      if (at + kVector <= count) whole_[at / kVector] = Vector::load(first + at);
    }
  }

  /// Adds one of the lane's two rows of `sums`, and stores the results.
  __device__ void add(const float (&sums)[kLaneOutputs / 2][4], int32_t half) {
#pragma unroll
    for (int32_t at = 0; at < kLaneOutputs; at += kVector) {
      const auto sum = [&](int32_t i) { return sums[(at + i) / 2][2 * half + i % 2]; };
      if (at + kVector <= count_) {
        Vector& y = whole_[at / kVector];
        for (int32_t i = 0; i < kVector; ++i) y[i] += sum(i);
        y.store(first_ + at);
      } else {
#pragma unroll
        for (int32_t i = 0; i < kVector; ++i) {
          if (at + i < count_) add_one(first_[at + i], sum(i));
        }
      }
    }
  }

 private:
  Element* first_;
  int32_t count_;
  Vector whole_[kLaneOutputs / kVector] = {};
};

template <typename Element>
__device__ void expand_panel(const AdaptArgs& args, const AdapterTile& tile, int32_t index,
                             Rows<Element> y) {
  const SiteView site(tile.adapter, args.site);
  const AdapterPanel panel = site.panel(index);
  if (panel.steps == 0) return;
  const int2 rows = rows_of(tile);
  const int32_t count = tile.count;
  // The outputs are dealt to the products so that each lane ends up with consecutive ones.
  const int32_t first_output = fragment_row() / 2 * kLaneOutputs + fragment_row() % 2;
  uint2 terms[kLaneOutputs / 2];
  const auto load_terms = [&](int32_t step) {
#pragma unroll
    for (int32_t i = 0; i < kLaneOutputs / 2; ++i)
      terms[i] = reinterpret_cast<const uint2*>(
          site.b(panel, step, first_output + 2 * i))[lane_index() % 4];
  };
  load_terms(0);
  await_inputs();
  const int32_t first = index * kAdapterPanelOutputs + lane_index() % 4 * kLaneOutputs;
  LaneOutputs upper(y[rows.x] + first, fragment_row() < count ? y.width - first : 0);
  LaneOutputs lower(y[rows.y] + first, fragment_row() + 8 < count ? y.width - first : 0);
  float sums[kLaneOutputs / 2][4] = {};
  for (int32_t step = 0; step < panel.steps; ++step) {
    if (step > 0) load_terms(step);
    const uint2 top = shrunk_terms(sums_of(args, rows.x, panel.first_step + step));
    const uint2 bottom = shrunk_terms(sums_of(args, rows.y, panel.first_step + step));
#pragma unroll
    for (int32_t i = 0; i < kLaneOutputs / 2; ++i)
      multiply_add(sums[i], {{top.x, bottom.x, top.y, bottom.y}}, Right{{terms[i].x, terms[i].y}});
  }
  upper.add(sums, 0);
  lower.add(sums, 1);
}

// The grid is tiles × groups of panels, with a warp for each panel.
template <typename Element>
__global__ __launch_bounds__(kExpandWarps* kWarp) void expand(
    const __grid_constant__ AdaptArgs args, Rows<Element> y) {
  const Section<AdapterTile>& tiles = args.step.table->adapter_tiles;
  const int32_t index = blockIdx.y * kExpandWarps + warp_index();
  let_next_start();
  if (index * kAdapterPanelOutputs < y.width) {
    for (int32_t tile = blockIdx.x; tile < tiles.count; tile += gridDim.x)
      expand_panel(args, tiles[tile], index, y);
  }
  await_inputs_in_first_block();
}

}  // namespace

size_t workspace_bytes(const Gpu&, const AdaptArgs& args) {
  return sizeof(StepSums) * (kMaxSiteRank / kRankStep) * args.step.limits.rows;
}

void launch(const Gpu& gpu, const AdaptArgs& args) {
  // Blocks take further tiles in turn, so a step without adapters starts few of them in vain.
  const int32_t tiles = std::clamp(args.step.bucket / 8, 8, 32);
  enqueue(gpu, shrink, {dim3(tiles, kSlices, kStepsAtOnce), kShrinkWarps * kWarp}, args);
  const LaunchShape shape{
      dim3(tiles, divide_up(args.outputs(), kExpandWarps * kAdapterPanelOutputs)),
      kExpandWarps * kWarp};
  if (args.y) return enqueue(gpu, expand<Bf16>, shape, args, args.y);
  enqueue(gpu, expand<float>, shape, args, args.y_fp32);
}

}  // namespace reprise::cuda
