// A running softmax, one page at a time. Scores are held with the query rows across, so that every
// sum runs down one lane and is the same in a tile of one row as in a full one.

#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>

#include "kernels/attention/attention.h"
#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/kv/coding_cpu.h"
#include "kernels/step/step_plan.h"

namespace reprise::cpu {
namespace {

/// Some of a head's dimensions.
struct Slice {
  int32_t first;
  int32_t count;
};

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
        width_(round_up(rows_, kLanes)),
        outputs_{0, size_} {
    if (!args.picked) return;
    // The tile is one row, whose picked keys stand for a sequence of their own.
    const int32_t row = run_.first_row + std::exchange(tile_.first_query, 0);
    picked_ = args.picked_keys(row);
    run_ = {row, 1, picked_->count(), run_.first_page};
  }

  void attend() {
    load_queries();
    add_pages([&](int32_t first_key) { score_page(first_key, scores_.data()); });
  }

  /// The first half of `attend`, for some pages. `scores` is [key][width] for all keys.
  void score(int32_t first_key, int32_t end_key, float* scores) {
    load_queries();
    for (int32_t key = first_key; key < std::min(end_key, keys()); key += kPageRows)
      score_page(key, scores + int64_t{key} * width_);
  }

  /// The second half. Coded values are taken whole.
  void attend_by(const float* scores, Slice outputs) {
    outputs_ = outputs;
    add_pages([&](int32_t first_key) {
      std::copy_n(scores + int64_t{first_key} * width_, keys_in_page(first_key) * width_,
                  scores_.begin());
    });
  }

 private:
  using ByRow = std::array<float, kTileQueryRows>;

  int32_t token(int32_t row) const { return tile_.first_query + row / args_.shape.group(); }
  int32_t position(int32_t row) const { return run_.keys - run_.queries + token(row); }
  int32_t keys() const { return position(rows_ - 1) + 1; }
  int32_t keys_in_page(int32_t first_key) const { return std::min(kPageRows, keys() - first_key); }
  template <typename T>
  T* in(Rows<T> tensor, int32_t row) const {
    const int32_t group = args_.shape.group();
    return tensor[run_.first_row + token(row)] + (kv_head_ * group + row % group) * size_;
  }
  std::span<float> sums_of(int32_t row) {
    return std::span(sums_).subspan(row * size_ + outputs_.first, outputs_.count);
  }

  BlockId page_of(int32_t key) const {
    return args_.step.table->pages[run_.first_page + key / kPageRows];
  }

  void gather_plane(int32_t first_key, bool values) {
    const AttentionShape& shape = args_.shape;
    const int32_t start = values ? shape.values_at(kv_head_) : shape.keys_at(kv_head_);
    const int32_t count = keys_in_page(first_key);
    for (int32_t done = 0, rows = 0; done < count; done += rows) {
      const int32_t position = picked_->position(first_key + done);
      const int32_t row = position % kPageRows;
      const int32_t block = args_.key_blocks.size;
      rows = std::min({block - done % block, kPageRows - row, count - done});
      const std::span to = std::span(plane_).subspan(done * size_, rows * size_);
      if (shape.kv.is_plain()) {
        widen(args_.pages.at<Bf16>(page_of(position)) + start + row * size_, to);
      } else {
        decode_rows({args_.pages.at<std::byte>(page_of(position)), shape, kv_head_, values}, row,
                    rows, size_, to.data());
      }
    }
  }

  /// Meanwhile it fetches as much of the next page, since the hardware cannot guess where that
  /// lies.
  void load_plane(int32_t first_key, bool values) {
    if (picked_) return gather_plane(first_key, values);
    const BlockId page = page_of(first_key);
    const BlockId next = page_of(std::min(first_key + kPageRows, keys() - 1));
    const int32_t count = keys_in_page(first_key);
    const AttentionShape& shape = args_.shape;
    if (!shape.kv.is_plain()) {
      const kv::CodedPlane ahead(args_.pages.at<std::byte>(next), shape, kv_head_, values);
      fetch(ahead.codes, kv::code_strips(ahead.encoding, size_) * kv::kCodeStripBytes);
      return decode_rows({args_.pages.at<std::byte>(page), shape, kv_head_, values}, 0, count,
                         size_, plane_.data());
    }
    constexpr int32_t kLine = kLineBytes / sizeof(Bf16);
    const int32_t start = values ? shape.values_at(kv_head_) : shape.keys_at(kv_head_);
    const Bf16* from = args_.pages.at<Bf16>(page) + start;
    const Bf16* ahead = args_.pages.at<Bf16>(next) + start;
    const Slice wanted = values ? outputs_ : Slice{0, size_};
    for (int32_t row = wanted.first; row < count * size_; row += size_) {
      for (int32_t i = row; i < row + wanted.count; i += kLine) {
        fetch(ahead + i, kLineBytes);
        widen(from + i, std::span(plane_).subspan(i, kLine));
      }
    }
  }

  void load_queries() {
    std::fill_n(queries_.begin(), size_ * width_, 0.0F);
    for (int32_t row = 0; row < rows_; ++row) {
      const Bf16* q = in(args_.q, row);
      for (int32_t d = 0; d < size_; ++d) queries_[d * width_ + row] = to_float(q[d]) * args_.scale;
    }
  }

  void score_page(int32_t first_key, float* scores) {
    const int32_t count = keys_in_page(first_key);
    load_plane(first_key, false);
    simd_.multiply(
        {count, width_, size_, plane_.data(), size_, 1, queries_.data(), width_, scores, width_});
    for (int32_t row = 0; row < rows_; ++row) {
      for (int32_t key = std::max(position(row) + 1 - first_key, 0); key < count; ++key) {
        scores[key * width_ + row] = -INFINITY;
      }
    }
    if (args_.hides_first_key && first_key == 0) std::fill_n(scores, rows_, -INFINITY);
  }

  /// `fill_scores(first_key)` puts a page's into `scores_`.
  template <typename FillScores>
  void add_pages(const FillScores& fill_scores) {
    std::fill_n(sums_.begin(), rows_ * size_, 0.0F);
    top_.fill(-INFINITY);
    mass_.fill(0);
    for (int32_t first_key = 0; first_key < keys(); first_key += kPageRows) {
      const int32_t count = keys_in_page(first_key);
      fill_scores(first_key);
      weigh(count);
      load_plane(first_key, true);
      simd_.multiply({rows_, outputs_.count, count, scores_.data(), 1, width_,
                      &plane_[outputs_.first], size_, &sums_[outputs_.first], size_, true});
    }
    for (int32_t row = 0; row < rows_; ++row) finish(row);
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
      widen(in(args_.gate, row) + outputs_.first, std::span(plane_).first(values.size()));
      apply_sigmoid(simd_, values, plane_.data());
    }
    narrow(values, in(args_.y, row) + outputs_.first);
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
  Slice outputs_;
  std::optional<PickedKeys> picked_;
};

/// A split run is taken whole, at its last segment, which no tile shares.
std::vector<AttentionTile> whole_tiles(const StepTable& table) {
  std::vector<AttentionTile> tiles;
  for (const AttentionTile& tile : table.tiles) {
    if (tile.shared_segment < 0) tiles.push_back(tile);
  }
  for (const AttentionSplit& split : table.splits) {
    const AttentionRun& run = table.runs[split.run];
    if ((split.segment + 1) * kSegmentKeys >= run.keys)
      tiles.push_back({split.run, 0, run.queries});
  }
  return tiles;
}

std::vector<AttentionTile> single_rows(const StepTable& table) {
  std::vector<AttentionTile> tiles;
  for (int32_t run = 0; run < table.runs.count; ++run) {
    for (int32_t query = 0; query < table.runs[run].queries; ++query)
      tiles.push_back({run, query, 1});
  }
  return tiles;
}

/// For tiles of at most kLanes rows. Threads share a tile's scores by keys, and then its outputs by
/// dimensions. No sum changes its order.
void attend_together(Cpu& cpu, const AttentionArgs& args, std::span<const AttentionTile> tiles,
                     int32_t most_keys) {
  constexpr int32_t kLeastSlice = 64;
  const int32_t heads = args.shape.kv_heads;
  const int32_t count = static_cast<int32_t>(tiles.size()) * heads;
  const int32_t threads_each = cpu.pool->threads() / count;
  const size_t floats_each = static_cast<size_t>(most_keys) * kLanes;
  cpu.scores.resize(std::max(cpu.scores.size(), count * floats_each));

  const int32_t stretch = round_up(divide_up(most_keys, threads_each), kPageRows);
  cpu.pool->run(count * divide_up(most_keys, stretch), [&](int32_t task) {
    const int32_t own = task % count;
    const int32_t first_key = task / count * stretch;
    TileAttention(cpu.simd, args, tiles[own / heads], own % heads)
        .score(first_key, first_key + stretch, &cpu.scores[own * floats_each]);
  });

  const int32_t size = args.shape.head_size;
  const int32_t slices = args.shape.kv.is_plain() ? static_cast<int32_t>(std::bit_floor<uint32_t>(
                                                        std::min(threads_each, size / kLeastSlice)))
                                                  : 1;
  cpu.pool->run(count * slices, [&](int32_t task) {
    const int32_t own = task % count;
    TileAttention(cpu.simd, args, tiles[own / heads], own % heads)
        .attend_by(&cpu.scores[own * floats_each], {task / count * size / slices, size / slices});
  });
}

}  // namespace

void run(Cpu& cpu, const AttentionArgs& args) {
  const StepTable& table = *args.step.table;
  const std::vector<AttentionTile> tiles = args.picked ? single_rows(table) : whole_tiles(table);
  const int32_t heads = args.shape.kv_heads;
  const int32_t count = static_cast<int32_t>(tiles.size()) * heads;
  int32_t most_keys = 0;
  int32_t most_rows = 0;
  for (const AttentionTile& tile : tiles) {
    most_keys = std::max(most_keys, table.runs[tile.run].keys);
    most_rows = std::max(most_rows, tile.queries * args.shape.group());
  }
  if (args.picked) most_keys = std::min(most_keys, (args.picked.width + 1) * args.key_blocks.size);
  if (2 * count <= cpu.pool->threads() && most_rows <= kLanes && most_keys > kPageRows)
    return attend_together(cpu, args, tiles, most_keys);
  cpu.pool->run(count, [&](int32_t task) {
    TileAttention(cpu.simd, args, tiles[task / heads], task % heads).attend();
  });
}

}  // namespace reprise::cpu
