#pragma once

// Where a block finds its query rows and their pages.

#include "kernels/attention/attention.h"
#include "kernels/attention/cuda/plane_copy.cuh"
#include "kernels/kv/in_place.cuh"

namespace reprise::cuda::attention {

inline constexpr int32_t kThreads = 4 * kWarp;
static_assert(kThreads == kDecodeThreads);

/// Each kernel has two forms, by the Element of its products. Plain pages give bf16 as they stand,
/// and any others are decoded to fp16.
template <typename Element>
inline constexpr bool kIsCoded = std::is_same_v<Element, Fp16>;

/// Calls `action` with the `Form<Element, kHead>` of that shape.
template <template <typename, int32_t> typename Form, typename Action>
auto with_form(const AttentionShape& shape, const Action& action) {
  const auto with_element = [&]<typename Element>(Element) {
    if (shape.head_size == 64) return action(Form<Element, 64>());
    if (shape.head_size == 128) return action(Form<Element, 128>());
    return action(Form<Element, 256>());
  };
  return shape.kv.is_plain() ? with_element(Bf16()) : with_element(Fp16());
}

struct PagedArgs {
  /// Only on Hopper. Its box is a page's keys or values, and its last axis counts in kBlockUnit
  /// bytes.
  CUtensorMap pages;
  AttentionArgs args;
  /// For coded keys and values.
  PlaneCopy planes[2] = {{args.shape, false}, {args.shape, true}};
};

/// The queries of one run and KV head. Row r is token r / group, and head r % group of the group.
struct Queries {
  const AttentionArgs& args;
  AttentionRun run;
  int32_t kv_head;
  int32_t first;
  int32_t count;
  /// If set, the queries come from several runs, and all see every key of `run`.
  const SharedQuery* sharers = nullptr;

  __device__ int32_t rows() const { return count * args.shape.group(); }
  __device__ int32_t token(int32_t row) const { return first + row / args.shape.group(); }
  /// The position of the last key that a row sees. Rows past the end repeat the last one's.
  __device__ int32_t position(int32_t row) const {
    return sharers ? run.keys - 1 : run.keys - run.queries + token(min(row, rows() - 1));
  }
  __device__ int32_t step_row(int32_t token) const {
    return sharers ? sharers[token].row : run.first_row + token;
  }
  /// Null past the end.
  template <typename T>
  __device__ T* in(Rows<T> tensor, int32_t row) const {
    const int32_t head = kv_head * args.shape.group() + row % args.shape.group();
    return row < rows() ? tensor[step_row(token(row))] + head * args.shape.head_size : nullptr;
  }

  /// Starts to load a page's keys or values. Rows past the run's end become zeros.
  template <typename Element, int32_t kLoaders = kThreads,
            template <int32_t, int32_t> typename Page, int32_t kHead>
  __device__ void load_page(Page<kPageRows, kHead>& tile, int32_t page, BlockId block,
                            bool values) const {
    const int32_t present = rows_in(page);
    if constexpr (kIsCoded<Element>) {
      load_codes(tile, {args.pages.at<std::byte>(block), args.shape, kv_head, values}, present);
    } else {
      const Bf16* plane = args.pages.at<Bf16>(block) + plane_at(values);
      tile.template fill_async<kLoaders>(threadIdx.x % kLoaders, [&](int32_t row) {
        return row < present ? plane + row * kHead : nullptr;
      });
    }
  }
  /// Starts to load a plain page's, on Hopper, by one thread. See PagedArgs.
  template <int32_t kHead>
  __device__ void load_page(Panels<kPageRows, kHead>& tile, const CUtensorMap& map, BlockId block,
                            bool values, Barrier& landed) const {
    landed.arrive_expecting(sizeof(tile));
    load_panels(&tile, map, block + plane_at(values) * sizeof(Bf16) / kBlockUnit, landed);
  }
  /// The copy engine cannot zero rows. The mask hides keys past the end, but 0 × NaN is not 0.
  __device__ bool needs_zeros(int32_t page, bool values) const {
    return values && rows_in(page) < kPageRows;
  }
  /// How many of a page's rows the run has. It may be more than a page has.
  __device__ int32_t rows_in(int32_t page) const { return run.keys - page * kPageRows; }
  __device__ int32_t plane_at(bool values) const {
    return values ? args.shape.values_at(kv_head) : args.shape.keys_at(kv_head);
  }
  __device__ BlockId block_of(int32_t page) const {
    return args.step.table->pages[run.first_page + page];
  }
};

/// The threads that loaded a page call it, once their own copies have landed.
template <typename Element, typename Page>
__device__ void finish_page(Page& tile, const AttentionShape& shape, bool values) {
  if constexpr (kIsCoded<Element>) expand_codes(tile, shape.kv.of(values));
}

}  // namespace reprise::cuda::attention
