#pragma once

// The scan of a few new rows, from the solved rows before them. A block takes one head of one
// chain, and each warp 16 of its value dimensions. The new rows are the 8 columns of every product.

#include "kernels/gdn_scan/cuda/state.cuh"
#include "kernels/gdn_scan/gdn_scan.h"
#include "kernels/step/step_plan.h"

namespace reprise::cuda::scan {

inline constexpr int32_t kRowThreads = kHeadBlocks * kWarp;
inline constexpr int32_t kNewRows = 8;
static_assert(kRowChainRows <= kNewRows);

struct RowShared {
  HeadTile k;
  HeadTile r;
  HeadTile u;
  float t[kChunkRows][kChunkRows];
  // The new rows alone.
  Tile<kNewRows, kGdnHead> q;
  Tile<kNewRows, kGdnHead> v;
  Tile<kNewRows, kChunkRows> rounded_t;
  Tile<kNewRows, kChunkRows> scores;
  float coupling[kNewRows][kChunkRows];
  Decays decays;
  ScanChunk chunk;
};

__device__ inline void load_new_rows(RowShared& shared, const ChunkInputs& inputs) {
  const int32_t thread = threadIdx.x;
  const int32_t first = inputs.chunk.first_new;
  const int32_t column = thread % HeadTile::kRowVectors * kVector;
  if (const int32_t i = first + thread / HeadTile::kRowVectors; i < inputs.chunk.count)
    copy_async(shared.k.at(i, column), inputs.k(i) + column);
  shared.q.fill_async<kRowThreads>(thread, [&](int32_t i) { return inputs.q(first + i); });
  shared.v.fill_async<kRowThreads>(thread, [&](int32_t i) { return inputs.v(first + i); });
  commit_copies();
}

__device__ inline void load_old_rows(RowShared& shared, const ChunkInputs& inputs) {
  const int32_t thread = threadIdx.x;
  const int32_t first = inputs.chunk.first_new;
  shared.k.fill_async<kRowThreads>(
      thread, [&](int32_t i) { return inputs.k(i); }, [&](int32_t i) { return !inputs.is_new(i); });
  shared.r.fill_async<kRowThreads>(thread, [&](int32_t i) {
    const SolvedRow* row = inputs.solved(i);
    return row != nullptr ? row->r : nullptr;
  });
  shared.u.fill_async<kRowThreads>(thread, [&](int32_t i) {
    const SolvedRow* row = inputs.solved(i);
    return row != nullptr ? row->u : nullptr;
  });
  constexpr int32_t kLanes = kChunkRows / 4;
  for (int32_t i = thread / kLanes; i < first; i += kRowThreads / kLanes) {
    const int32_t column = thread % kLanes * 4;
    copy_async(shared.t[i] + column, inputs.solved(i)->t + column, column <= i);
  }
  commit_copies();
}

/// Half of the warps take 16 rows j each against the new keys, the others against the new queries.
__device__ inline void relate_new_rows(RowShared& shared, int32_t first) {
  const int32_t block = warp_index() % kRowBlocks;
  const bool of_keys = warp_index() < kRowBlocks;
  float products[4] = {};
#pragma unroll
  for (int32_t column = 0; column < kGdnHead; column += 16) {
    multiply_add(products, shared.k.left(block * 16, column),
                 of_keys ? shared.k.right(first, column) : shared.q.right(0, column));
  }
#pragma unroll
  for (int32_t element = 0; element < 4; ++element) {
    const int32_t j = block * 16 + element / 2 * 8 + fragment_row();
    const int32_t n = fragment_column() + element % 2;
    const int32_t i = min(first + n, kChunkRows - 1);
    if (of_keys) {
      shared.coupling[n][j] = shared.decays.coupling(i, j, products[element]);
    } else {
      *shared.scores.at(n, j) = narrow(shared.decays.score(i, j, products[element]));
    }
  }
}

/// A thread takes one column of T, and reads no other.
__device__ inline void substitute_new_rows(RowShared& shared, const ChunkInputs& inputs) {
  const int32_t column = threadIdx.x;
  for (int32_t n = 0; n < kNewRows; ++n) {
    const int32_t i = inputs.chunk.first_new + n;
    float t = 0;
    if (i < inputs.chunk.count) {
      t = i == column ? 1 : 0;
#pragma unroll 8
      for (int32_t j = 0; j < i; ++j) t = fmaf(shared.coupling[n][j], shared.t[j][column], t);
      shared.t[i][column] = t;
      if (SolvedRow* row = inputs.to_solve(i)) row->t[column] = t;
    }
    *shared.rounded_t.at(n, column) = narrow(t);
  }
}

/// Puts the new rows of R or U into the warp's columns of their tile, and into the solved rows.
__device__ inline void append(HeadTile& tile, Bf16 (SolvedRow::*member)[kGdnHead],
                              const ChunkInputs& inputs, const float (&values)[4]) {
#pragma unroll
  for (int32_t element = 0; element < 4; ++element) {
    const int32_t i = inputs.chunk.first_new + fragment_column() + element % 2;
    const int32_t column = warp_index() * 16 + element / 2 * 8 + fragment_row();
    if (i >= inputs.chunk.count) continue;
    *tile.at(i, column) = narrow(values[element]);
    if (SolvedRow* row = inputs.to_solve(i)) (row->*member)[column] = narrow(values[element]);
  }
  __syncwarp();
}

__device__ inline void answer_new_rows(RowShared& shared, const ChunkInputs& inputs,
                                       const RoundedState& state) {
  const int32_t first = inputs.chunk.first_new;
  const int32_t column = warp_index() * 16;
  relate_new_rows(shared, first);
  __syncthreads();
  if (threadIdx.x < kChunkRows) substitute_new_rows(shared, inputs);
  shared.decays.keep_new_rows(
      inputs, [&](int32_t i, int32_t at) { return shared.k.at(i, at); },
      [&](int32_t i, int32_t at) { return shared.v.at(i - first, at); });

  float r[4] = {};
  float y[4] = {};
#pragma unroll
  for (int32_t keys = 0; keys < kHeadBlocks; ++keys) {
    multiply_add(r, state[keys], shared.k.right(first, keys * 16));
    multiply_add(y, state[keys], shared.q.right(0, keys * 16));
  }
#pragma unroll
  for (int32_t element = 0; element < 4; ++element) {
    const int32_t n = fragment_column() + element % 2;
    const int32_t i = min(first + n, kChunkRows - 1);
    const float v = widen(*shared.v.at(n, column + element / 2 * 8 + fragment_row()));
    r[element] = residual(shared.decays.factors, i, v, r[element]);
    y[element] *= shared.decays.factors.from_start[i];
  }
  append(shared.r, &SolvedRow::r, inputs, r);
  __syncthreads();

  float u[4] = {};
#pragma unroll
  for (int32_t j = 0; j < kChunkRows; j += 16) {
    multiply_add(u, shared.r.left_down(j, column), shared.rounded_t.right(0, j));
  }
  append(shared.u, &SolvedRow::u, inputs, u);
#pragma unroll
  for (int32_t j = 0; j < kChunkRows; j += 16) {
    multiply_add(y, shared.u.left_down(j, column), shared.scores.right(0, j));
  }
  store_by_token(inputs.y(first + fragment_row()), column, pack(y[0], y[1]), pack(y[2], y[3]));
}

/// Of `shared.chunk`. What earlier steps left loads while the kernels before this one run.
__device__ inline void take_new_rows(RowShared& shared, const GdnScanArgs& args,
                                     const RoundedState& state) {
  const ChunkInputs inputs{args, shared.chunk, static_cast<int32_t>(blockIdx.x)};
  RowGates gates(inputs);
  load_old_rows(shared, inputs);
  await_inputs();
  gates.load_inputs(inputs);
  load_new_rows(shared, inputs);
  shared.decays.compute(gates);
  await_copies();
  __syncthreads();
  if (shared.chunk.first_new < shared.chunk.count) answer_new_rows(shared, inputs, state);
}

/// The rare chain that folds needs its state in fp32. It stands apart, so that only it spills.
__device__ __noinline__ inline void take_folding_chain(const GdnScanArgs& args, ScanChain chain) {
  auto& shared = shared_memory<RowShared>();
  const int32_t column = warp_index() * 16;
  StateSlice state(blockIdx.x, column);
  state.load(args.states, chain.state);
  for (int32_t index = 0; index < chain.chunk_count; ++index) {
    if (index > 0) {
      __syncthreads();
      copy_chunk<kRowThreads>(shared.chunk, args.step.table->chunks[chain.first_chunk + index],
                              threadIdx.x);
      __syncthreads();
    }
    RoundedState rounded_state;
    state.round(rounded_state);
    take_new_rows(shared, args, rounded_state);
    const BlockId store = shared.chunk.state_store;
    if (index + 1 == chain.chunk_count && store == kNoBlock) break;

    Left u[kRowBlocks];
#pragma unroll
    for (int32_t block = 0; block < kRowBlocks; ++block) {
      u[block] = shared.u.left_down(block * 16, column);
    }
    state.fold(u, shared.decays.factors, shared.k);
    if (store != kNoBlock) state.store(args.states, store);
  }
}

/// The grid is value heads × the most row chains that a step can have. Latency bounds a block, so
/// it keeps to the registers that let three share a multiprocessor.
__global__ __launch_bounds__(kRowThreads,
                             3) void scan_rows(const __grid_constant__ GdnScanArgs args) {
  auto& shared = shared_memory<RowShared>();
  const StepTable& table = *args.step.table;
  if (blockIdx.y >= table.row_chains.count) return await_inputs();
  const ScanChain chain = table.row_chains[blockIdx.y];
  // Loads return in their order, so this one goes before the state, which comes from far away.
  copy_chunk<kRowThreads>(shared.chunk, table.chunks[chain.first_chunk], threadIdx.x);
  __syncthreads();
  if (chain.chunk_count > 1 || shared.chunk.state_store != kNoBlock)
    return take_folding_chain(args, chain);
  RoundedState rounded_state;
  load_rounded(rounded_state, args.states, chain.state, blockIdx.x, warp_index() * 16);
  take_new_rows(shared, args, rounded_state);
}

}  // namespace reprise::cuda::scan
