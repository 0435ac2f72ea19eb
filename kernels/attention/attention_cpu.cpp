// A running softmax, one page at a time. Scores are held with the query rows across, so that every
// sum runs down one lane and is the same in a tile of one row as in a full one.

#include <array>
#include <cmath>

#include "kernels/device/cpu/floats.h"
#include "kernels/device/cpu/forms.h"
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
        pitch_(round_up(rows_, kLanes)) {}

  void attend() {
    load_queries();
    const int32_t keys = position(rows_ - 1) + 1;
    for (int32_t first = 0; first < keys; first += kPageRows) {
      const BlockId block = args_.step.table->pages[run_.first_page + first / kPageRows];
      add_page(args_.pages.at<Bf16>(block), first, std::min(kPageRows, keys - first));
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

  void load_queries() {
    std::fill_n(queries_.begin(), size_ * pitch_, 0.0F);
    for (int32_t row = 0; row < rows_; ++row) {
      const Bf16* q = in(args_.q, row);
      for (int32_t d = 0; d < size_; ++d) queries_[d * pitch_ + row] = to_float(q[d]) * args_.scale;
    }
    std::fill_n(sums_.begin(), rows_ * size_, 0.0F);
    top_.fill(-INFINITY);
    mass_.fill(0);
  }

  void add_page(const Bf16* page, int32_t first_key, int32_t keys) {
    const std::span plane = std::span(plane_).first(keys * size_);
    widen(page + args_.shape.keys_at(kv_head_), plane);
    simd_.multiply({keys, pitch_, size_, plane.data(), size_, 1, queries_.data(), pitch_,
                    scores_.data(), pitch_});
    for (int32_t row = 0; row < rows_; ++row) {
      for (int32_t key = std::max(position(row) + 1 - first_key, 0); key < keys; ++key) {
        scores_[key * pitch_ + row] = -INFINITY;
      }
    }
    weigh(keys);
    widen(page + args_.shape.values_at(kv_head_), plane);
    simd_.multiply({rows_, size_, keys, scores_.data(), 1, pitch_, plane.data(), size_,
                    sums_.data(), size_, true});
  }

  template <typename Visit>
  void for_each_score(int32_t keys, const Visit& visit) {
    for (int32_t key = 0; key < keys; ++key) {
      for (int32_t row = 0; row < pitch_; ++row) visit(row, scores_[key * pitch_ + row]);
    }
  }

  /// Turns the scores into weights, and rescales the earlier sums to the new top score.
  void weigh(int32_t keys) {
    ByRow factors = top_;
    for_each_score(keys, [&](int32_t row, float score) { top_[row] = std::max(top_[row], score); });
    for_each_score(keys, [&](int32_t row, float& score) { score -= top_[row]; });
    simd_.exponentiate(scores_.data(), keys * pitch_);
    for (int32_t row = 0; row < pitch_; ++row) factors[row] -= top_[row];
    simd_.exponentiate(factors.data(), pitch_);
    for (int32_t row = 0; row < rows_; ++row) {
      if (factors[row] == 1) continue;
      mass_[row] *= factors[row];
      for (float& sum : sums_of(row)) sum *= factors[row];
    }
    for_each_score(keys, [&](int32_t row, float weight) { mass_[row] += weight; });
  }

  void finish(int32_t row) {
    const std::span values = sums_of(row);
    for (float& value : values) value /= mass_[row];
    if (args_.gate) {
      round_off(values);
      widen(in(args_.gate, row), std::span(plane_).first(size_));
      apply_sigmoid(simd_, values, plane_.data());
    }
    narrow(values, in(args_.y, row));
  }

  /// [dimension][pitch_]
  alignas(64) std::array<float, kMaxHeadSize * kTileQueryRows> queries_;
  /// [key][pitch_]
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
  int32_t pitch_;
};

}  // namespace

void run(Cpu& cpu, const AttentionArgs& args) {
  const StepTable& table = *args.step.table;
  const int32_t heads = args.shape.kv_heads;
  cpu.pool->run((table.tiles.count + table.splits.count) * heads, [&](int32_t task) {
    const auto attend = [&](AttentionTile tile) {
      TileAttention(cpu.simd, args, tile, task % heads).attend();
    };
    if (task / heads < table.tiles.count) return attend(table.tiles[task / heads]);
    // A CPU has few enough cores to take a split run whole.
    const AttentionSplit split = table.splits[task / heads - table.tiles.count];
    if (split.segment == 0) attend({split.run, 0, table.runs[split.run].queries});
  });
}

}  // namespace reprise::cpu
