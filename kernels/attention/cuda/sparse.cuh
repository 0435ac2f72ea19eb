#pragma once

// Sparse attention. A row's picked keys are gathered, in their order, into the pages of a sequence
// of their own, which then goes the way of a split. Every row does that by itself, so prefill and
// decode agree.

#include "kernels/attention/cuda/splits.cuh"

namespace reprise::cuda::attention {

/// Shorter than a segment of stored keys, so that a lone row's reach more multiprocessors.
inline constexpr int32_t kSparsePages = 8;
inline constexpr int32_t kSparseKeys = kSparsePages * kPageRows;

/// Where the keys of the current segment are stored. Past the last key they repeat it.
struct KeySources {
  BlockId pages[kSparseKeys];
  uint8_t rows[kSparseKeys];
};

template <int32_t kHead, int32_t kStages>
class GatheringPlainRing : public PlainRing<kHead, kStages, false> {
 public:
  __device__ GatheringPlainRing(const PagedArgs& launch, const KeySources& sources)
      : PlainRing<kHead, kStages, false>(launch, nullptr), sources_(sources) {}

  __device__ void load(const Queries& queries, int32_t plane, int32_t page, BlockId) {
    const int32_t first = page % kSparsePages * kPageRows;
    const int32_t start = queries.plane_at(plane % 2 == 1);
    this->slot_of(plane).template fill_async<kThreads>(threadIdx.x, [&](int32_t row) {
      return queries.args.pages.at<Bf16>(sources_.pages[first + row]) + start +
             sources_.rows[first + row] * kHead;
    });
  }

 private:
  const KeySources& sources_;
};

template <int32_t kHead, int32_t kStages>
class GatheringCodedRing : public CodedRing<kHead, kStages, false> {
 public:
  __device__ GatheringCodedRing(const PagedArgs& launch, const KeySources& sources)
      : CodedRing<kHead, kStages, false>(launch, nullptr), sources_(sources) {}

  __device__ void load(const Queries& queries, int32_t plane, int32_t page, BlockId) {
    const int32_t key = page % kSparsePages * kPageRows + threadIdx.x % kPageRows;
    this->copy_of(plane).template gather<kThreads>(
        this->take_free_slot(), queries.args.pages.at<std::byte>(sources_.pages[key]),
        queries.kv_head, sources_.rows[key]);
  }

 private:
  const KeySources& sources_;
};

/// A block takes all segments of a row's KV head, or with `shares_rows` one of them. `results` has
/// `segments` for each row's head that is at work.
template <int32_t kHead, typename Ring>
__global__ __launch_bounds__(kThreads) void attend_sparse(const __grid_constant__ PagedArgs launch,
                                                          SplitResult<kHead>* results,
                                                          int32_t segments, bool shares_rows) {
  __shared__ SplitExchange exchange;
  __shared__ KeySources sources;
  const AttentionArgs& args = launch.args;
  Ring ring(launch, sources);
  const StepTable& table = *args.step.table;
  const int32_t heads = args.shape.kv_heads;
  const int32_t parts = shares_rows ? segments : 1;
  await_inputs();
  for (int32_t item = blockIdx.x; item < table.rows.count * heads * parts; item += gridDim.x) {
    const int32_t row = item / parts / heads;
    const PickedKeys keys = args.picked_keys(row);
    const int32_t own_segments = divide_up(keys.count(), kSparseKeys);
    if (item % parts >= own_segments) continue;
    const int32_t first_page = run_of_row(table, row).first_page;
    const Queries queries{args, {row, 1, keys.count(), first_page}, item / parts % heads, 0, 1};
    SplitResult<kHead>* first = results + (shares_rows ? item / parts : blockIdx.x) * segments;
    Quarter<kHead> partial;
    for (int32_t segment = item % parts; segment < own_segments; segment += parts) {
      __syncthreads();
      for (int32_t i = threadIdx.x; i < kSparseKeys; i += kThreads) {
        const int32_t position = keys.position(min(segment * kSparseKeys + i, keys.count() - 1));
        sources.pages[i] = table.pages[first_page + position / kPageRows];
        sources.rows[i] = position % kPageRows;
      }
      partial = {};
      attend_segment<kHead, kSparsePages>(partial, queries, segment, ring, exchange);
      if (own_segments > 1) partial.store(first[segment].quarters[warp_index()]);
    }
    if (own_segments > 1) {
      if (shares_rows && !is_last_to_end(*first, own_segments, exchange)) continue;
      merge_segments<kHead>(partial, queries, first, own_segments, 1);
    }
    partial.finish(queries, 0, warp_index() * (kHead / kKeyBlocks));
  }
}

}  // namespace reprise::cuda::attention
