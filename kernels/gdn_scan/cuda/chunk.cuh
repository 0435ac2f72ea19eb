#pragma once

// A chunk's inputs, and the arithmetic on single values. The chunked and the row-wise kernels get
// equal bits by both using these, and the same tensor core sums in the same order.

#include "kernels/device/cuda/tile.cuh"
#include "kernels/gdn_scan/gdn_scan.h"

namespace reprise::cuda::scan {

/// A chunk in blocks of 16 rows, and a head in blocks of 16 dimensions.
inline constexpr int32_t kRowBlocks = kChunkRows / 16;
inline constexpr int32_t kHeadBlocks = kGdnHead / 16;

using HeadTile = Tile<kChunkRows, kGdnHead>;

/// Every row is found through its chunk, so kernels first bring that to shared memory.
template <int32_t kThreads>
__device__ void copy_chunk(ScanChunk& to, const ScanChunk& from, int32_t thread) {
  static_assert(alignof(ScanChunk) == kVectorBytes && sizeof(ScanChunk) <= kThreads * kVectorBytes);
  if (thread * kVectorBytes < sizeof(ScanChunk))
    reinterpret_cast<uint4*>(&to)[thread] = reinterpret_cast<const uint4*>(&from)[thread];
}

/// One value head's view of a chunk. Rows that it lacks are null, and their gates are zero.
struct ChunkInputs {
  const GdnScanArgs& args;
  const ScanChunk& chunk;
  int32_t head;
  int32_t key_offset = head / args.shape.group() * kGdnHead;

  __device__ int32_t value_offset() const { return args.shape.key_width() + head * kGdnHead; }
  __device__ bool is_all_new() const { return chunk.first_new == 0 && chunk.count == kChunkRows; }
  __device__ bool is_new(int32_t i) const { return i >= chunk.first_new && i < chunk.count; }

  __device__ const Bf16* q(int32_t i) const {
    return is_new(i) ? args.qkv[chunk.rows[i].row()] + key_offset : nullptr;
  }
  __device__ const Bf16* k(int32_t i) const { return keys_and_values(i, key_offset); }
  __device__ const Bf16* v(int32_t i) const { return keys_and_values(i, value_offset()); }
  __device__ Bf16* y(int32_t i) const {
    return is_new(i) ? args.y[chunk.rows[i].row()] + head * kGdnHead : nullptr;
  }

  /// Where an earlier step left the row's T, R and U.
  __device__ const SolvedRow* solved(int32_t i) const {
    return i < chunk.solved_before ? args.solved_rows.at<SolvedRow>(chunk.solved[i]) + head
                                   : nullptr;
  }
  /// Where this step must leave them.
  __device__ SolvedRow* to_solve(int32_t i) const {
    if (i < chunk.solved_before || i >= chunk.count || chunk.solved[i] == kNoBlock) return nullptr;
    return args.solved_rows.at<SolvedRow>(chunk.solved[i]) + head;
  }

  __device__ BlockId open_store(int32_t i) const {
    return is_new(i) ? args.step.table->rows[chunk.rows[i].row()].open_store : kNoBlock;
  }

  // A stored row is laid out like a row of the conv's output without its q.
  __device__ const Bf16* keys_and_values(int32_t i, int32_t offset) const {
    if (i >= chunk.count) return nullptr;
    const RowRef row = chunk.rows[i];
    if (row.is_in_step()) return args.qkv[row.row()] + args.shape.key_width() + offset;
    return args.scan_rows.at<Bf16>(row.block()) + offset;
  }
  __device__ GdnGates* stored_gates(BlockId block) const {
    Bf16* end = args.scan_rows.at<Bf16>(block) + args.shape.key_width() + args.shape.value_width();
    return reinterpret_cast<GdnGates*>(end) + head;
  }
};

/// The gates of row `threadIdx.x`, if the chunk has so many. All loads start before any is used.
class RowGates {
 public:
  /// Loads nothing that a kernel of this step writes.
  __device__ explicit RowGates(const ChunkInputs& inputs) {
    const int32_t i = threadIdx.x;
    if (i >= inputs.chunk.count) return;
    const RowRef row = inputs.chunk.rows[i];
    store = inputs.open_store(i);
    if (row.is_in_step()) {
      step_row_ = row.row();
      dt_bias_ = inputs.args.dt_bias[inputs.head];
      a_log_ = inputs.args.a_log[inputs.head];
    } else {
      stored_ = *inputs.stored_gates(row.block());
    }
  }

  __device__ void load_inputs(const ChunkInputs& inputs) {
    if (step_row_ < 0) return;
    a_ = inputs.args.a[step_row_][inputs.head];
    b_ = inputs.args.b[step_row_][inputs.head];
  }

  __device__ GdnGates gates() const {
    if (step_row_ < 0) return stored_;
    const float a = widen(a_) + dt_bias_;
    const float softplus = a > 20 ? a : log1pf(expf(a));
    return {-expf(a_log_) * softplus, sigmoid(widen(b_))};
  }

  BlockId store = kNoBlock;

 private:
  int32_t step_row_ = -1;
  GdnGates stored_ = {};
  float dt_bias_ = 0;
  float a_log_ = 0;
  Bf16 a_ = {};
  Bf16 b_ = {};
};

/// What R, y and the fold need of each row's gates.
struct alignas(16) Factors {
  float beta[kChunkRows];
  /// exp(γ_i)
  float from_start[kChunkRows];
  /// exp(γ_63 − γ_i)
  float to_end[kChunkRows];
};

/// The gates of a chunk, in shared memory.
struct alignas(16) Decays {
  float g[kChunkRows];
  float gamma[kChunkRows];
  Factors factors;
  /// Each row's `open_store`.
  BlockId stores[kChunkRows];

  /// The whole block calls it, and may read the result after its next barrier.
  __device__ void compute(const RowGates& row) {
    const int32_t i = threadIdx.x;
    if (i < kChunkRows) {
      const GdnGates gates = row.gates();
      stores[i] = row.store;
      g[i] = gates.g;
      factors.beta[i] = gates.beta;
    }
    __syncthreads();
    if (i >= kChunkRows) return;
    float sum = 0;
    float own = 0;
#pragma unroll
    for (int32_t j = 0; j < kChunkRows; ++j) {
      sum += g[j];
      if (j == i) own = sum;
    }
    gamma[i] = own;
    factors.from_start[i] = exponential(own);
    factors.to_end[i] = exponential(sum - own);
  }

  /// Copies the new rows that have an `open_store` there, from `k(i, column)` and `v(i, column)`.
  /// The whole block calls it; its last warps take the first rows, because its first ones have T to
  /// solve.
  template <typename Keys, typename Values>
  __device__ void keep_new_rows(const ChunkInputs& inputs, const Keys& k, const Values& v) const {
    constexpr int32_t kLanes = kGdnHead / kVector;
    const int32_t thread = blockDim.x - 1 - threadIdx.x;
    const int32_t column = thread % kLanes * kVector;
    for (int32_t i = inputs.chunk.first_new + thread / kLanes; i < inputs.chunk.count;
         i += blockDim.x / kLanes) {
      if (stores[i] == kNoBlock) continue;
      Bf16* kept = inputs.args.scan_rows.at<Bf16>(stores[i]) + column;
      const uint4 key = *reinterpret_cast<const uint4*>(k(i, column));
      copy_vector(kept + inputs.value_offset(), v(i, column));
      if (inputs.head % inputs.args.shape.group() == 0) copy_vector(kept + inputs.key_offset, &key);
      if (column == 0) *inputs.stored_gates(stores[i]) = {g[i], factors.beta[i]};
    }
  }

  /// What multiplies T_j in T_i, given k_i·k_j.
  __device__ float coupling(int32_t i, int32_t j, float product) const {
    return j < i ? -factors.beta[i] * (exponential(gamma[i] - gamma[j]) * product) : 0;
  }
  /// What multiplies U_j in y_i, given q_i·k_j.
  __device__ float score(int32_t i, int32_t j, float product) const {
    return j <= i ? exponential(gamma[i] - gamma[j]) * product : 0;
  }
};

/// R_i, given Sᵀk_i.
__device__ inline float residual(const Factors& factors, int32_t i, float v, float recalled) {
  return factors.beta[i] * fmaf(-factors.from_start[i], recalled, v);
}

/// Writes a warp's 16 value dimensions for 8 tokens: `low` and `high` are the two 8 × 8 parts, with
/// tokens across. `row` is where the token `fragment_row()` goes, or null.
__device__ inline void store_by_token(Bf16* row, int32_t column, uint32_t low, uint32_t high) {
  low = transposed(low);
  high = transposed(high);
  if (row == nullptr) return;
  *reinterpret_cast<uint32_t*>(row + column + fragment_column()) = low;
  *reinterpret_cast<uint32_t*>(row + column + 8 + fragment_column()) = high;
}

}  // namespace reprise::cuda::scan
