#pragma once

// The first kernel of a chunked scan: T and the scores of every chunk and head, all in parallel.

#include "kernels/gdn_scan/cuda/workspace.cuh"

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
};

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
    RightPair packed;
#pragma unroll
    for (int32_t part = 0; part < 4; ++part) {
      const int32_t i = own * 16 + part / 2 * 8 + fragment_row();
      const int32_t j = block * 16 + part % 2 * 8 + fragment_column();
      const float* kk = keys[2 * block + part % 2] + part / 2 * 2;
      const float* qk = queries[2 * block + part % 2] + part / 2 * 2;
      shared.system.coupling[j][i] = decays.coupling(i, j, kk[0]);
      shared.system.coupling[j + 1][i] = decays.coupling(i, j + 1, kk[1]);
      packed.halves[part / 2].parts[part % 2] =
          pack(decays.score(i, j, qk[0]), decays.score(i, j + 1, qk[1]));
    }
    scores.at(own, block) = packed;
  }
}

/// A thread takes one column of T. Going by j gives each T_i its terms in ascending order, and
/// leaves the products of one j independent of each other.
__device__ inline void substitute(SolveShared::System& system) {
  const int32_t column = threadIdx.x;
  float t[kChunkRows];
#pragma unroll
  for (int32_t i = 0; i < kChunkRows; ++i) t[i] = i == column ? 1 : 0;
#pragma unroll
  for (int32_t half = 0; half < 2; ++half) {
    // The second warp's columns are zero in the first 32 rows.
    if (half < warp_index()) continue;
#pragma unroll
    for (int32_t j = half * kWarp; j < (half + 1) * kWarp; ++j) {
#pragma unroll
      for (int32_t first = 0; first < kChunkRows; first += 4) {
        if (first + 3 <= j) continue;
        const float4 four = *reinterpret_cast<const float4*>(&system.coupling[j][first]);
        const float couplings[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int32_t i = first; i < first + 4; ++i) {
          if (i > j) t[i] = fmaf(couplings[i - first], t[j], t[i]);
        }
      }
    }
  }
#pragma unroll
  for (int32_t i = 0; i < kChunkRows; ++i) system.t[i][column] = t[i];
}

__device__ inline void publish(const SolveShared& shared, const ChunkInputs& inputs,
                               SolvedChunk& result) {
  const int32_t own = warp_index();
  for (int32_t block = 0; block <= own; ++block) {
    RightPair packed;
#pragma unroll
    for (int32_t part = 0; part < 4; ++part) {
      const float* pair = &shared.system.t[own * 16 + part / 2 * 8 + fragment_row()]
                                          [block * 16 + part % 2 * 8 + fragment_column()];
      packed.halves[part / 2].parts[part % 2] = pack(pair[0], pair[1]);
    }
    result.solution.t.at(own, block) = packed;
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
                             4) void solve(const __grid_constant__ GdnScanArgs args) {
  auto& shared = shared_memory<SolveShared>();
  const StepTable& table = *args.step.table;
  await_inputs();
  if (threadIdx.x + blockIdx.x + blockIdx.y == 0) workspace_of(args).ticket = 0;

  for (int32_t index = blockIdx.y; index < table.chunked_count; index += gridDim.y) {
    const ChunkInputs inputs{args, table.chunks[index], static_cast<int32_t>(blockIdx.x)};
    SolvedChunk& result = solved_chunk(args, index, inputs.head);
    shared.inputs.k.fill_async<kSolveThreads>(threadIdx.x, [&](int32_t i) { return inputs.k(i); });
    shared.inputs.q.fill_async<kSolveThreads>(threadIdx.x, [&](int32_t i) { return inputs.q(i); });
    commit_copies();
    shared.decays.compute(inputs);
    inputs.keep_new_rows(shared.decays.g, shared.decays.factors.beta);
    await_copies();
    __syncthreads();
    relate_rows(shared, result.solution.scores);
    __syncthreads();
    if (threadIdx.x < kChunkRows) substitute(shared.system);
    __syncthreads();
    publish(shared, inputs, result);
    __syncthreads();
  }
}

}  // namespace reprise::cuda::scan
