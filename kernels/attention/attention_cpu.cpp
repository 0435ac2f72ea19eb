// A running softmax, one page at a time. Scores are held with the query rows across, so that every
// sum runs down one lane and is the same in a tile of one row as in a full one.

#include <array>
#include <cmath>
#include <functional>

#include "kernels/device/cpu/floats.h"
#include "kernels/device/cpu/forms.h"
#include "kernels/kv/coding_cpu.h"
#include "kernels/step/step_plan.h"

namespace reprise::cpu {
namespace {

/// Row r is token r / group of the tile, and head r % group of the KV head's group.
class TileAttention {
 public:
  TileAttention(const Simd& simd, const AttentionArgs& args, AttentionTile tile, int32_t kv_head)
      : simd_(simd),
        args_(args),
        run_(args.step.table->runs[tile.run]),
        tile_(tile),
        kv_head_(kv_head),
        size_(args.shape.head_size),
        rows_(tile.queries * args.shape.group()),
        width_(round_up(rows_, kLanes)) {}

  void attend() {
    load_queries();
    const int32_t keys = position(rows_ - 1) + 1;
    for (int32_t first = 0; first < keys; first += kPageRows) {
      add_page(page_of(first), page_of(std::min(first + kPageRows, keys - 1)), first,
               std::min(kPageRows, keys - first));
    }
    for (int32_t row = 0; row < rows_; ++row) finish(row);
  }

 private:
  using ByRow = std::array<float, kTileQueryRows>;

  int32_t token(int32_t row) const { return tile_.first_query + row / args_.shape.group(); }
  int32_t position(int32_t row) const { return run_.keys - run_.queries + token(row); }
  template <typename T>
  T* in(Rows<T> tensor, int32_t row) const {
    const int32_t group = args_.shape.group();
    return tensor[run_.first_row + token(row)] + (kv_head_ * group + row % group) * size_;
  }
  std::span<float> sums_of(int32_t row) { return std::span(sums_).subspan(row * size_, size_); }

  BlockId page_of(int32_t key) const {
    return args_.step.table->pages[run_.first_page + key / kPageRows];
  }

  /// Meanwhile it fetches as much of `next`, since the hardware cannot guess where that lies.
  void load_plane(BlockId page, BlockId next, bool values, int32_t keys) {
    constexpr int32_t kLineBytes = 64;
    const AttentionShape& shape = args_.shape;
    if (!shape.kv.is_plain()) {
      const kv::CodedPlane ahead(args_.pages.at<std::byte>(next), shape, kv_head_, values);
      const int32_t bytes = kv::code_strips(ahead.encoding, size_) * kv::kCodeStripBytes;
      for (int32_t i = 0; i < bytes; i += kLineBytes) __builtin_prefetch(ahead.codes + i, 0, 2);
      return decode_rows({args_.pages.at<std::byte>(page), shape, kv_head_, values}, keys, size_,
                         plane_.data());
    }
    constexpr int32_t kLine = kLineBytes / sizeof(Bf16);
    const int32_t start = values ? shape.values_at(kv_head_) : shape.keys_at(kv_head_);
    const Bf16* from = args_.pages.at<Bf16>(page) + start;
    const Bf16* ahead = args_.pages.at<Bf16>(next) + start;
    for (int32_t i = 0; i < keys * size_; i += kLine) {
      __builtin_prefetch(ahead + i, 0, 2);
      widen(from + i, std::span(plane_).subspan(i, kLine));
    }
  }

  void load_queries() {
    std::fill_n(queries_.begin(), size_ * width_, 0.0F);
    for (int32_t row = 0; row < rows_; ++row) {
      const Bf16* q = in(args_.q, row);
      for (int32_t d = 0; d < size_; ++d) queries_[d * width_ + row] = to_float(q[d]) * args_.scale;
    }
    std::fill_n(sums_.begin(), rows_ * size_, 0.0F);
    top_.fill(-INFINITY);
    mass_.fill(0);
  }

  void add_page(BlockId page, BlockId next, int32_t first_key, int32_t keys) {
    load_plane(page, next, false, keys);
    simd_.multiply({keys, width_, size_, plane_.data(), size_, 1, queries_.data(), width_,
                    scores_.data(), width_});
    for (int32_t row = 0; row < rows_; ++row) {
      for (int32_t key = std::max(position(row) + 1 - first_key, 0); key < keys; ++key) {
        scores_[key * width_ + row] = -INFINITY;
      }
    }
    if (args_.hides_first_key && first_key == 0) std::fill_n(scores_.begin(), rows_, -INFINITY);
    weigh(keys);
    load_plane(page, next, true, keys);
    simd_.multiply({rows_, size_, keys, scores_.data(), 1, width_, plane_.data(), size_,
                    sums_.data(), size_, true});
  }

  /// Folds each row's scores into its entry of `totals`, in the order of the keys.
  template <typename Combine>
  void fold_scores(int32_t keys, ByRow& totals, const Combine& combine) const {
    for (int32_t first = 0; first < width_; first += kLanes) {
      // A copy stays in a register.
      std::array<float, kLanes> own;
      std::copy_n(&totals[first], kLanes, own.begin());
      for (int32_t key = 0; key < keys; ++key) {
        const float* scores = &scores_[key * width_ + first];
#pragma GCC unroll 1
        for (int32_t i = 0; i < kLanes; ++i) own[i] = combine(own[i], scores[i]);
      }
      std::ranges::copy(own, &totals[first]);
    }
  }

  /// Turns the scores into weights, and rescales the earlier sums to the new top score.
  void weigh(int32_t keys) {
    ByRow factors = top_;
    fold_scores(keys, top_, [](float top, float score) { return top < score ? score : top; });
    for (int32_t first = 0; first < width_; first += kLanes) {
      std::array<float, kLanes> top;
      std::copy_n(&top_[first], kLanes, top.begin());
      for (int32_t key = 0; key < keys; ++key) {
        float* scores = &scores_[key * width_ + first];
#pragma GCC unroll 1
        for (int32_t i = 0; i < kLanes; ++i) scores[i] -= top[i];
      }
    }
    simd_.exponentiate(scores_.data(), keys * width_);
    for (int32_t row = 0; row < width_; ++row) factors[row] -= top_[row];
    simd_.exponentiate(factors.data(), width_);
    for (int32_t row = 0; row < rows_; ++row) {
      const float factor = factors[row];
      if (factor == 1) continue;
      mass_[row] *= factor;
      for (float& sum : sums_of(row)) sum *= factor;
    }
    fold_scores(keys, mass_, std::plus<>());
  }

  void finish(int32_t row) {
    const std::span values = sums_of(row);
    const float mass = mass_[row];
    // Hidden keys add zeros, which can change the sign of a sum that is zero. Adding 0 drops it.
    for (float& value : values) value = value / mass + 0.0F;
    if (is_rotated(args_.shape.kv.values)) rotate(values);
    if (args_.gate) {
      round_off(values);
      widen(in(args_.gate, row), std::span(plane_).first(size_));
      apply_sigmoid(simd_, values, plane_.data());
    }
    narrow(values, in(args_.y, row));
  }

  /// [dimension][width_]
  alignas(64) std::array<float, kMaxHeadSize * kTileQueryRows> queries_;
  /// [key][width_]
  std::array<float, kPageRows * kTileQueryRows> scores_;
  /// A page's keys or values.
  std::array<float, kPageRows * kMaxHeadSize> plane_;
  std::array<float, kTileQueryRows * kMaxHeadSize> sums_;
  ByRow top_;
  ByRow mass_;

  const Simd& simd_;
  const AttentionArgs& args_;
  AttentionRun run_;
  AttentionTile tile_;
  int32_t kv_head_;
  int32_t size_;
  int32_t rows_;
  int32_t width_;
};

}  // namespace

void run(Cpu& cpu, const AttentionArgs& args) {
  const StepTable& table = *args.step.table;
  const int32_t heads = args.shape.kv_heads;
  cpu.pool->run((table.tiles.count + table.splits.count) * heads, [&](int32_t task) {
    const auto attend = [&](AttentionTile tile) {
      TileAttention(cpu.simd, args, tile, task % heads).attend();
    };
    // A CPU has few enough cores to take a split run whole, at its last segment, which no tile
    // shares.
    if (task / heads < table.tiles.count) {
      if (const AttentionTile tile = table.tiles[task / heads]; tile.shared_segment < 0)
        attend(tile);
      return;
    }
    const AttentionSplit split = table.splits[task / heads - table.tiles.count];
    const AttentionRun& run = table.runs[split.run];
    if ((split.segment + 1) * kSegmentKeys >= run.keys) attend({split.run, 0, run.queries});
  });
}

}  // namespace reprise::cpu
