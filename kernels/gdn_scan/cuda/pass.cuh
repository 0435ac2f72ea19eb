#pragma once

// The second kernel of a chunked scan: one pass along each chain, with the state in registers.
// A block takes 32 value dimensions of one head. Two warps compute while four load the next chunk.

#include <cuda/atomic>

#include "kernels/gdn_scan/cuda/state.cuh"
#include "kernels/gdn_scan/cuda/workspace.cuh"

namespace reprise::cuda::scan {

inline constexpr int32_t kPassColumns = 32;
inline constexpr int32_t kPassBlocksPerHead = kGdnHead / kPassColumns;
inline constexpr int32_t kComputeThreads = kPassColumns / 16 * kWarp;
inline constexpr int32_t kLoadThreads = 4 * kWarp;
inline constexpr int32_t kPassThreads = kComputeThreads + kLoadThreads;

struct PassStage {
  HeadTile k;
  HeadTile q;
  Tile<kChunkRows, kPassColumns> v;
  Solution solution;
  ScanChunk chunk;
};

struct PassShared {
  PassStage stages[2];
  int32_t ticket;
};

__device__ inline void load_stage(PassStage& stage, const GdnScanArgs& args, int32_t index,
                                  int32_t head, int32_t column) {
  const int32_t thread = threadIdx.x - kComputeThreads;
  const ChunkInputs inputs{args, args.step.table->chunks[index], head};
  const auto* solution = reinterpret_cast<const uint4*>(&solved_chunk(args, index, head).solution);
  for (uint32_t i = thread; i < sizeof(Solution) / kVectorBytes; i += kLoadThreads) {
    copy_async(reinterpret_cast<uint4*>(&stage.solution) + i, solution + i);
  }
  for (uint32_t i = thread; i < sizeof(ScanChunk) / sizeof(int32_t); i += kLoadThreads) {
    reinterpret_cast<int32_t*>(&stage.chunk)[i] =
        reinterpret_cast<const int32_t*>(&inputs.chunk)[i];
  }
  asm volatile("bar.sync 1, %0;" ::"n"(kLoadThreads) : "memory");

  const ChunkInputs near{args, stage.chunk, head};
  stage.k.fill_async<kLoadThreads>(thread, [&](int32_t i) { return near.k(i); });
  stage.q.fill_async<kLoadThreads>(thread, [&](int32_t i) { return near.q(i); });
  stage.v.fill_async<kLoadThreads>(thread, [&](int32_t i) {
    const Bf16* v = near.v(i);
    return v != nullptr ? v + column : nullptr;
  });
  commit_copies();
  await_copies();
}

/// sums += rows · triangleᵀ, with tokens across both.
__device__ inline void multiply_triangle(float (&sums)[2 * kRowBlocks][4],
                                         const Left (&rows)[kRowBlocks], const Triangle& triangle) {
#pragma unroll
  for (int32_t j = 0; j < kRowBlocks; ++j) {
#pragma unroll
    for (int32_t i = j; i < kRowBlocks; ++i) multiply_add(&sums[2 * i], rows[j], triangle.at(i, j));
  }
}

/// Gives the chunk's y and U, and keeps its solved rows. `column` is the warp's first dimension.
__device__ inline void answer_chunk(const PassStage& stage, const ChunkInputs& inputs,
                                    const StateSlice& state, int32_t column,
                                    Left (&u)[kRowBlocks]) {
  float recalled[2 * kRowBlocks][4] = {};
  float y[2 * kRowBlocks][4] = {};
#pragma unroll
  for (int32_t keys = 0; keys < kHeadBlocks; ++keys) {
    const Left operand = state.operand(keys);
#pragma unroll
    for (int32_t block = 0; block < kRowBlocks; ++block) {
      multiply_add(&recalled[2 * block], operand, stage.k.right_pair(block * 16, keys * 16));
      multiply_add(&y[2 * block], operand, stage.q.right_pair(block * 16, keys * 16));
    }
  }

  const Factors& factors = stage.solution.factors;
  Left r[kRowBlocks];
#pragma unroll
  for (int32_t block = 0; block < kRowBlocks; ++block) {
    const Left v = stage.v.left_down(block * 16, column % kPassColumns);
#pragma unroll
    for (int32_t part = 0; part < 4; ++part) {
      const int32_t i = block * 16 + part / 2 * 8 + fragment_column();
      const float2 values = unpack(v.parts[part]);
      const float* pair = recalled[2 * block + part / 2] + part % 2 * 2;
      r[block].parts[part] = pack(residual(factors, i, values.x, pair[0]),
                                  residual(factors, i + 1, values.y, pair[1]));
      y[2 * block + part / 2][part % 2 * 2] *= factors.from_start[i];
      y[2 * block + part / 2][part % 2 * 2 + 1] *= factors.from_start[i + 1];
    }
  }

  float updates[2 * kRowBlocks][4] = {};
  multiply_triangle(updates, r, stage.solution.t);
#pragma unroll
  for (int32_t i = 0; i < kRowBlocks; ++i) u[i] = Left::from(updates[2 * i], updates[2 * i + 1]);
  multiply_triangle(y, u, stage.solution.scores);

#pragma unroll
  for (int32_t i = 0; i < 2 * kRowBlocks; ++i) {
    store_by_token(inputs.y(i * 8 + fragment_row()), column, pack(y[i][0], y[i][1]),
                   pack(y[i][2], y[i][3]));
  }
  const BlockId* solved = stage.chunk.solved + 2 * lane_index();
  if (!__any_sync(kWholeWarp, (solved[0] | solved[1]) != kNoBlock)) return;
#pragma unroll
  for (int32_t i = 0; i < 2 * kRowBlocks; ++i) {
    SolvedRow* row = inputs.to_solve(i * 8 + fragment_row());
    const int32_t part = i % 2 * 2;
    store_by_token(row ? row->r : nullptr, column, r[i / 2].parts[part], r[i / 2].parts[part + 1]);
    store_by_token(row ? row->u : nullptr, column, u[i / 2].parts[part], u[i / 2].parts[part + 1]);
  }
}

__device__ inline auto handoff_flag(const GdnScanArgs& args, int32_t chunk, int32_t head,
                                    int32_t column) {
  return ::cuda::atomic_ref<int32_t, ::cuda::thread_scope_device>(
      solved_chunk(args, chunk, head).handed_off[column / 16]);
}

__device__ inline void compute_chain(const PassShared& shared, const GdnScanArgs& args,
                                     const ScanChain& chain, int32_t head, int32_t column) {
  StateSlice state(head, column);
  if (chain.after_chunk >= 0) {
    const auto flag = handoff_flag(args, chain.after_chunk, head, column);
    while (flag.load(::cuda::memory_order_acquire) == 0) __nanosleep(100);
    state.load(args.handoffs, args.step.table->chunks[chain.after_chunk].handoff);
  } else {
    state.load(args.states, chain.state);
  }
  for (int32_t i = 0; i < chain.chunk_count; ++i) {
    asm volatile("bar.sync 2, %0;" ::"n"(kPassThreads) : "memory");
    const PassStage& stage = shared.stages[i % 2];
    const ScanChunk& chunk = stage.chunk;
    Left u[kRowBlocks];
    answer_chunk(stage, {args, chunk, head}, state, column, u);
    if (chunk.count < kChunkRows) continue;
    state.fold(u, stage.solution.factors, stage.k);
    if (chunk.state_store != kNoBlock) state.store(args.states, chunk.state_store);
    if (chunk.handoff == kNoBlock) continue;
    state.store(args.handoffs, chunk.handoff);
    __threadfence();
    __syncwarp();
    if (lane_index() == 0) {
      handoff_flag(args, chain.first_chunk + i, head, column)
          .store(1, ::cuda::memory_order_release);
    }
  }
}

/// Blocks take work in the order of the chains, so whatever one waits for is already running.
__global__ __launch_bounds__(kPassThreads, 1) void pass(const __grid_constant__ GdnScanArgs args) {
  auto& shared = shared_memory<PassShared>();
  const Section<ScanChain>& chains = args.step.table->chains;
  const int32_t per_chain = args.shape.value_heads * kPassBlocksPerHead;
  await_inputs();
  while (true) {
    if (threadIdx.x == 0) shared.ticket = atomicAdd(&workspace_of(args).ticket, 1);
    __syncthreads();
    const int32_t ticket = shared.ticket;
    if (ticket >= chains.count * per_chain) return;
    const ScanChain chain = chains[ticket / per_chain];
    const int32_t head = ticket % per_chain / kPassBlocksPerHead;
    const int32_t column = ticket % kPassBlocksPerHead * kPassColumns;
    if (threadIdx.x < kComputeThreads) {
      compute_chain(shared, args, chain, head, column + warp_index() * 16);
    } else {
      for (int32_t i = 0; i < chain.chunk_count; ++i) {
        load_stage(shared.stages[i % 2], args, chain.first_chunk + i, head, column);
        asm volatile("bar.sync 2, %0;" ::"n"(kPassThreads) : "memory");
      }
    }
    __syncthreads();
  }
}

}  // namespace reprise::cuda::scan
