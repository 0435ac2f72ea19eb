#pragma once

// The arithmetic of one query row. Tiles and splits get equal bits by both using it: a page of keys
// at a time within a segment, and then the segments in ascending order.

#include "kernels/attention/attention.h"
#include "kernels/device/cuda/hopper.cuh"

namespace reprise::cuda::attention {

inline constexpr int32_t kThreads = 4 * kWarp;
/// A page of keys, in blocks of 16.
inline constexpr int32_t kKeyBlocks = kPageRows / 16;
/// Two in bf16.
inline constexpr uint32_t kOnes = 0x3F803F80;

struct PagedArgs {
  /// Only on Hopper. Its box is a page's keys or values, and its last axis counts in kBlockUnit
  /// bytes.
  CUtensorMap pages;
  AttentionArgs args;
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
  template <int32_t kLoaders = kThreads, template <int32_t, int32_t> typename Page, int32_t kHead>
  __device__ void load_page(Page<kPageRows, kHead>& tile, int32_t page, BlockId block,
                            bool values) const {
    const Bf16* plane = args.pages.at<Bf16>(block) + plane_at(values);
    const int32_t present = run.keys - page * kPageRows;
    tile.template fill_async<kLoaders>(threadIdx.x % kLoaders, [&](int32_t row) {
      return row < present ? plane + row * kHead : nullptr;
    });
  }
  /// The same, on Hopper, by one thread. See PagedArgs.
  template <int32_t kHead>
  __device__ void load_page(Panels<kPageRows, kHead>& tile, const CUtensorMap& map, BlockId block,
                            bool values, Barrier& landed) const {
    landed.arrive_expecting(sizeof(tile));
    load_panels(&tile, map, block + plane_at(values) * sizeof(Bf16) / kBlockUnit, landed);
  }
  /// The copy engine cannot zero rows. The mask hides keys past the end, but 0 × NaN is not 0.
  __device__ bool needs_zeros(int32_t page, bool values) const {
    return values && run.keys < (page + 1) * kPageRows;
  }
  __device__ int32_t plane_at(bool values) const {
    return values ? args.shape.values_at(kv_head) : args.shape.keys_at(kv_head);
  }
  __device__ BlockId block_of(int32_t page) const {
    return args.step.table->pages[run.first_page + page];
  }
};

/// Which keys a warp's 16 rows see.
class Mask {
 public:
  __device__ Mask(const Queries& queries, int32_t first_row)
      : scale_(queries.args.scale * kLog2OfE),
        lowest_(queries.position(first_row)),
        positions_{queries.position(first_row + fragment_row()),
                   queries.position(first_row + fragment_row() + 8)} {}

  /// Scales the scores to powers of two, and hides the keys past each row's position.
  template <int32_t kParts>
  __device__ void scale_and_hide(float (&scores)[kParts][4], int32_t first_key) const {
#pragma unroll
    for (int32_t i = 0; i < 4 * kParts; ++i) scores[i / 4][i % 4] *= scale_;
    if (first_key + 8 * kParts - 1 <= lowest_) return;
#pragma unroll
    for (int32_t i = 0; i < 4 * kParts; ++i) {
      const int32_t key = first_key + i / 4 * 8 + fragment_column() + i % 2;
      if (key > positions_[i % 4 / 2]) scores[i / 4][i % 4] = -INFINITY;
    }
  }

 private:
  float scale_;
  int32_t lowest_;
  int32_t positions_[2];
};

/// A warp's unnormalised result for 16 rows and `kColumns` value dimensions, over some of the keys.
template <int32_t kColumns>
class Partial {
 public:
  static constexpr int32_t kParts = kColumns / 8;
  /// A partial in memory, in the order that a warp holds it.
  struct Stored {
    float4 parts[kParts + 1][kWarp];
  };

  /// Takes in a page's scores. The caller then adds the products of `weights` with its values to
  /// the sums, and with ones to the mass. A row that sees none of its keys stays as it is.
  __device__ void weigh(const float (&scores)[2 * kKeyBlocks][4], Left (&weights)[kKeyBlocks]) {
    raise_top(scores);
#pragma unroll
    for (int32_t block = 0; block < kKeyBlocks; ++block) {
#pragma unroll
      for (int32_t part = 0; part < 4; ++part) {
        const float* pair = scores[2 * block + part / 2] + part % 2 * 2;
        weights[block].parts[part] =
            pack(power_of_two(pair[0] - top_[part % 2]), power_of_two(pair[1] - top_[part % 2]));
      }
    }
  }
  __device__ auto& sums() { return sums_; }
  __device__ auto& mass() { return mass_; }

  template <typename Page>
  __device__ void add_page(const float (&scores)[2 * kKeyBlocks][4], const Page& values,
                           int32_t first_column) {
    Left weights[kKeyBlocks];
    weigh(scores, weights);
#pragma unroll
    for (int32_t block = 0; block < kKeyBlocks; ++block) {
      multiply_add(mass_[0], weights[block], Right{{kOnes, kOnes}});
#pragma unroll
      for (int32_t part = 0; part < kParts; part += 2) {
        multiply_add(&sums_[part], weights[block],
                     values.right_pair_down(block * 16, first_column + part * 8));
      }
    }
  }

  /// Moves a whole segment into `merged`, and starts afresh.
  __device__ void end_segment(Stored& merged, bool has_earlier) {
    if (has_earlier) merge(merged);
    store(merged);
    *this = {};
  }

  __device__ void store(Stored& stored) const {
#pragma unroll
    for (int32_t i = 0; i < kParts; ++i) {
      stored.parts[i][lane_index()] = {sums_[i][0], sums_[i][1], sums_[i][2], sums_[i][3]};
    }
    stored.parts[kParts][lane_index()] = {top_[0], top_[1], mass_[0][0], mass_[0][2]};
  }

  /// Writes one of this lane's two rows as row `row` of partials that are `kWidth` wide each.
  template <int32_t kWidth>
  __device__ void store_row(int32_t half, Partial<kWidth>::Stored* pieces, int32_t row) const {
    constexpr int32_t kEach = Partial<kWidth>::kParts;
    const int32_t lane = row % 8 * 4 + lane_index() % 4;
#pragma unroll
    for (int32_t i = 0; i < kParts; ++i) {
      reinterpret_cast<float2*>(&pieces[i / kEach].parts[i % kEach][lane])[row / 8] = {
          sums_[i][2 * half], sums_[i][2 * half + 1]};
      if (i % kEach != 0) continue;
      float* totals = &pieces[i / kEach].parts[kEach][lane].x;
      totals[row / 8] = top_[half];
      totals[2 + row / 8] = mass_[0][2 * half];
    }
  }

  /// Takes in the keys of another partial. The arithmetic is symmetric, so it does not matter
  /// which of the two is in registers, and an empty one changes nothing.
  __device__ void merge(const Stored& stored) {
    const float4 totals = __ldcg(&stored.parts[kParts][lane_index()]);
    const float tops[] = {totals.x, totals.y};
    float own[2];
    float other[2];
#pragma unroll
    for (int32_t half = 0; half < 2; ++half) {
      const float top = fmaxf(top_[half], tops[half]);
      own[half] = power_of_two(top_[half] - top);
      other[half] = power_of_two(tops[half] - top);
      top_[half] = top;
    }
    const auto combine = [&](float (&mine)[4], float4 theirs) {
      mine[0] = mine[0] * own[0] + theirs.x * other[0];
      mine[1] = mine[1] * own[0] + theirs.y * other[0];
      mine[2] = mine[2] * own[1] + theirs.z * other[1];
      mine[3] = mine[3] * own[1] + theirs.w * other[1];
    };
    combine(mass_[0], {totals.z, totals.z, totals.w, totals.w});
#pragma unroll
    for (int32_t i = 0; i < kParts; ++i) combine(sums_[i], __ldcg(&stored.parts[i][lane_index()]));
  }

  __device__ void finish(const Queries& queries, int32_t first_row, int32_t first_column) const {
    const AttentionArgs& args = queries.args;
    const int32_t column = first_column + fragment_column();
#pragma unroll
    for (int32_t half = 0; half < 2; ++half) {
      const int32_t row = first_row + half * 8 + fragment_row();
      if (row >= queries.rows()) continue;
      auto* y = reinterpret_cast<uint32_t*>(queries.in(args.y, row) + column);
      uint32_t gates[kParts] = {};
      if (args.gate) {
        const auto* gate = reinterpret_cast<const uint32_t*>(queries.in(args.gate, row) + column);
#pragma unroll
        for (int32_t i = 0; i < kParts; ++i) gates[i] = gate[i * 4];
      }
      const float share = __frcp_rn(mass_[0][2 * half]);
#pragma unroll
      for (int32_t i = 0; i < kParts; ++i) {
        uint32_t pair = pack(sums_[i][2 * half] * share, sums_[i][2 * half + 1] * share);
        if (args.gate) {
          const float2 value = unpack(pair);
          const float2 gate = unpack(gates[i]);
          pair = pack(value.x * sigmoid(gate.x), value.y * sigmoid(gate.y));
        }
        y[i * 4] = pair;
      }
    }
  }

 private:
  /// Finite, so that a row without keys has factors of 1, not NaN.
  static constexpr float kNoScore = -1e30F;
  /// A row keeps its top until a score passes it by this many doublings, so that its sums are
  /// seldom rescaled.
  static constexpr float kHeadroom = 6;

  __device__ void raise_top(const float (&scores)[2 * kKeyBlocks][4]) {
    float factors[2];
#pragma unroll
    for (int32_t half = 0; half < 2; ++half) {
      float top = top_[half];
#pragma unroll
      for (const auto& four : scores) top = fmaxf(top, fmaxf(four[2 * half], four[2 * half + 1]));
      top = fmaxf(top, __shfl_xor_sync(kWholeWarp, top, 1));
      top = fmaxf(top, __shfl_xor_sync(kWholeWarp, top, 2));
      if (top <= top_[half] + kHeadroom) top = top_[half];
      factors[half] = power_of_two(top_[half] - top);
      top_[half] = top;
    }
    if (__all_sync(kWholeWarp, factors[0] == 1 && factors[1] == 1)) return;
#pragma unroll
    for (int32_t i = 0; i < 4; ++i) mass_[0][i] *= factors[i / 2];
#pragma unroll
    for (int32_t i = 0; i < 4 * kParts; ++i) sums_[i / 4][i % 4] *= factors[i % 4 / 2];
  }

  float top_[2] = {kNoScore, kNoScore};
  /// The sum of the weights, as a product with ones.
  float mass_[1][4] = {};
  float sums_[kParts][4] = {};
};

template <int32_t kHead>
using Quarter = Partial<kHead / kKeyBlocks>;

/// One for each segment of a short run, and each KV head.
template <int32_t kHead>
struct SplitResult {
  Quarter<kHead>::Stored quarters[kKeyBlocks];
  /// In a run's first: how many of its splits have ended. The last one resets it.
  alignas(16) int32_t ended;
};

}  // namespace reprise::cuda::attention
