#pragma once

// The first kernel of a chunked scan: T and the scores of every chunk and head, all in parallel.

#include "kernels/gdn_scan/cuda/workspace.cuh"
#include "kernels/gdn_scan/gdn_scan.h"

namespace reprise::cuda::scan {

inline constexpr int32_t kSolveThreads = kRowBlocks * kWarp;

struct SolveShared {
  struct Inputs {
    HeadTile k;
    HeadTile q;
  };
  // The padding spreads fragments over the banks.
  struct System {
    /// [j][i]
    float coupling[kChunkRows][kChunkRows + 4];
    float t[kChunkRows][kChunkRows + 8];
  };
  union {
    Inputs inputs;
    System system;
  };
  Decays decays;
  ScanChunk chunk;
};

/// The threads that have no gates to work out call it.
__device__ inline void load_keys_and_queries(SolveShared::Inputs& tiles,
                                             const ChunkInputs& inputs) {
  constexpr int32_t kThreads = kSolveThreads - kChunkRows;
  const int32_t thread = threadIdx.x - kChunkRows;
  if (!inputs.is_all_new()) {
    tiles.k.fill_async<kThreads>(thread, [&](int32_t i) { return inputs.k(i); });
    tiles.q.fill_async<kThreads>(thread, [&](int32_t i) { return inputs.q(i); });
    return;
  }
  const int64_t pitch = inputs.args.qkv.pitch;
  tiles.k.fill_async<kThreads>(thread, inputs.k(0), pitch);
  tiles.q.fill_async<kThreads>(thread, inputs.q(0), pitch);
}

/// Each warp takes 16 rows i against the rows j up to them.
__device__ inline void relate_rows(SolveShared& shared, Triangle& scores) {
  const int32_t own = warp_index();
  float keys[2 * kRowBlocks][4] = {};
  float queries[2 * kRowBlocks][4] = {};
#pragma unroll
  for (int32_t column = 0; column < kGdnHead; column += 16) {
    const Left k = shared.inputs.k.left(own * 16, column);
    const Left q = shared.inputs.q.left(own * 16, column);
#pragma unroll
    for (int32_t block = 0; block < kRowBlocks; ++block) {
      if (block > own) break;
      const RightPair earlier = shared.inputs.k.right_pair(block * 16, column);
      multiply_add(&keys[2 * block], k, earlier);
      multiply_add(&queries[2 * block], q, earlier);
    }
  }
  __syncthreads();

  const Decays& decays = shared.decays;
#pragma unroll
  for (int32_t block = 0; block < kRowBlocks; ++block) {
    if (block > own) break;
#pragma unroll
    for (int32_t part = 0; part < 4; ++part) {
      const int32_t i = own * 16 + part / 2 * 8 + fragment_row();
      const int32_t j = block * 16 + part % 2 * 8 + fragment_column();
      const float* kk = keys[2 * block + part % 2] + part / 2 * 2;
      const float* qk = queries[2 * block + part % 2] + part / 2 * 2;
      shared.system.coupling[j][i] = decays.coupling(i, j, kk[0]);
      shared.system.coupling[j + 1][i] = decays.coupling(i, j + 1, kk[1]);
      scores.at(own, block)[part][lane_index()] =
          pack(decays.score(i, j, qk[0]), decays.score(i, j + 1, qk[1]));
    }
  }
}

/// A warp takes 16 columns of T, and each of its halves every other four rows. Going by j gives
/// each T_i its terms in ascending order, and leaves the products of one j independent of each
/// other.
__device__ inline void substitute(SolveShared::System& system) {
  constexpr int32_t kGroups = kChunkRows / 8;
  const int32_t column = warp_index() * 16 + lane_index() % 16;
  const int32_t first = lane_index() / 16 * 4;
  float t[kGroups][4];
#pragma unroll
  for (int32_t i = 0; i < 4 * kGroups; ++i)
    t[i / 4][i % 4] = i / 4 * 8 + first + i % 4 == column ? 1 : 0;
#pragma unroll
  for (int32_t block = 0; block < kRowBlocks; ++block) {
    // The rows above the warp's columns are zero.
    if (block < warp_index()) continue;
#pragma unroll
    for (int32_t j = block * 16; j < (block + 1) * 16; ++j) {
      const float earlier =
          __shfl_sync(kWholeWarp, t[j / 8][j % 4], j / 4 % 2 * 16 + lane_index() % 16);
#pragma unroll
      for (int32_t group = (j + 1) / 8; group < kGroups; ++group) {
        const float4 four =
            *reinterpret_cast<const float4*>(&system.coupling[j][group * 8 + first]);
        const float couplings[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int32_t i = 0; i < 4; ++i) t[group][i] = fmaf(couplings[i], earlier, t[group][i]);
      }
    }
  }
#pragma unroll
  for (int32_t i = 0; i < 4 * kGroups; ++i)
    system.t[i / 4 * 8 + first + i % 4][column] = t[i / 4][i % 4];
}

__device__ inline void publish(const SolveShared& shared, const ChunkInputs& inputs,
                               SolvedChunk& result) {
  const int32_t own = warp_index();
  for (int32_t block = 0; block <= own; ++block) {
#pragma unroll
    for (int32_t part = 0; part < 4; ++part) {
      const float* pair = &shared.system.t[own * 16 + part / 2 * 8 + fragment_row()]
                                          [block * 16 + part % 2 * 8 + fragment_column()];
      result.solution.t.at(own, block)[part][lane_index()] = pack(pair[0], pair[1]);
    }
  }
  if (threadIdx.x < sizeof(Factors) / kVectorBytes) {
    copy_vector(reinterpret_cast<uint4*>(&result.solution.factors) + threadIdx.x,
                reinterpret_cast<const uint4*>(&shared.decays.factors) + threadIdx.x);
  }
  if (threadIdx.x < kHeadBlocks) result.handed_off[threadIdx.x] = 0;

  constexpr int32_t kLanes = kChunkRows / 4;
  const int32_t column = threadIdx.x % kLanes * 4;
#pragma unroll
  for (int32_t first = 0; first < kChunkRows; first += kSolveThreads / kLanes) {
    const int32_t i = first + threadIdx.x / kLanes;
    if (SolvedRow* row = inputs.to_solve(i))
      copy_vector(row->t + column, shared.system.t[i] + column);
  }
}

/// The grid is value heads × any number of chunks at a time.
__global__ __launch_bounds__(kSolveThreads,
                             5) void solve(const __grid_constant__ GdnScanArgs args) {
  auto& shared = shared_memory<SolveShared>();
  const StepTable& table = *args.step.table;
  if (blockIdx.y < table.chunked_count)
    copy_chunk<kSolveThreads>(shared.chunk, table.chunks[blockIdx.y], threadIdx.x);
  await_inputs();
  if (threadIdx.x + blockIdx.x + blockIdx.y == 0) workspace_of(args).ticket = 0;

  for (int32_t index = blockIdx.y; index < table.chunked_count; index += gridDim.y) {
    if (index != blockIdx.y)
      copy_chunk<kSolveThreads>(shared.chunk, table.chunks[index], threadIdx.x);
    __syncthreads();
    const ChunkInputs inputs{args, shared.chunk, static_cast<int32_t>(blockIdx.x)};
    SolvedChunk& result = solved_chunk(args, index, inputs.head);
    if (threadIdx.x >= kChunkRows) load_keys_and_queries(shared.inputs, inputs);
    commit_copies();
    RowGates gates(inputs);
    gates.load_inputs(inputs);
    shared.decays.compute(gates);
    await_copies();
    __syncthreads();
    relate_rows(shared, result.solution.scores);
    __syncthreads();
    substitute(shared.system);
    shared.decays.keep_new_rows(
        inputs, [&](int32_t i, int32_t at) { return inputs.k(i) + at; },
        [&](int32_t i, int32_t at) { return inputs.v(i) + at; });
    __syncthreads();
    publish(shared, inputs, result);
    __syncthreads();
  }
}

}  // namespace reprise::cuda::scan
