// A block takes 128 queries of one head through all keys, 64 at a time. A warp has 32 of them, so
// that each fragment of a key or a value that it loads serves two products.

#include "kernels/device/cuda/gpu.h"
#include "kernels/device/cuda/tile.cuh"
#include "kernels/patch_attention/patch_attention.h"

namespace reprise::cuda {
namespace {

constexpr int32_t kThreads = 128;
/// Of 16 queries, in a warp.
constexpr int32_t kBands = 2;
constexpr int32_t kQueries = kThreads / kWarp * kBands * 16;
constexpr int32_t kKeys = 64;
/// An odd number of vectors, so that eight rows of one column hit different banks.
constexpr int32_t kPitch = kMaxPatchHeadSize + kVector;

struct alignas(kVectorBytes) Stage {
  Bf16 keys[kKeys][kPitch];
  Bf16 values[kKeys][kPitch];
};

/// Keys past the image's last and columns past the head's become zeros.
template <int32_t kVectors>
__device__ void load_stage(const PatchAttentionArgs& args, int32_t first, int32_t count,
                           Stage& stage) {
  static_assert(kKeys * kVectors % kThreads == 0);
#pragma unroll
  for (int32_t turn = 0; turn < kKeys * kVectors / kThreads; ++turn) {
    const int32_t index = turn * kThreads + threadIdx.x;
    const int32_t key = index / kVectors;
    const int32_t column = index % kVectors * kVector;
    const bool is_there = first + key < count && column < args.head_size;
    const Bf16* from = args.key(is_there ? first + key : 0, blockIdx.y) + (is_there ? column : 0);
    copy_async(&stage.keys[key][column], from, is_there);
    copy_async(&stage.values[key][column], from + args.y.width, is_there);
  }
  commit_copies();
}

__device__ Left load_queries(const PatchAttentionArgs& args, int32_t first_row,
                             int32_t first_column, int32_t count) {
  Left queries = {};
#pragma unroll
  for (int32_t part = 0; part < 4; ++part) {
    const int32_t row = first_row + part % 2 * 8 + fragment_row();
    const int32_t column = first_column + part / 2 * 8 + fragment_column();
    if (row < count && column < args.head_size)
      queries.parts[part] =
          *reinterpret_cast<const uint32_t*>(args.query(row, blockIdx.y) + column);
  }
  return queries;
}

/// What 16 queries have made of the keys so far. `kOctets` covers the head in eights.
template <int32_t kOctets>
struct Band {
  /// Turns scores into weights, and rescales what the earlier keys have added.
  __device__ void weigh(float (&scores)[kKeys / 8][4], float scale) {
#pragma unroll
    for (int32_t half = 0; half < 2; ++half) {
      float next = largest[half];
      for (const auto& four : scores) next = fmaxf(next, fmaxf(four[2 * half], four[2 * half + 1]));
      next = fmaxf(next, __shfl_xor_sync(kWholeWarp, next, 1));
      next = fmaxf(next, __shfl_xor_sync(kWholeWarp, next, 2));
      const float decay = power_of_two((largest[half] - next) * scale);
      largest[half] = next;
      totals[half] *= decay;
#pragma unroll
      for (int32_t i = 2 * half; i < 2 * half + 2; ++i) {
        for (auto& four : sums) four[i] *= decay;
        for (auto& four : scores)
          totals[half] += four[i] = power_of_two(fmaf(four[i], scale, -next * scale));
      }
    }
  }

  __device__ void store(const PatchAttentionArgs& args, int32_t first_row, int32_t count) const {
#pragma unroll
    for (int32_t half = 0; half < 2; ++half) {
      const float share = 1 / sum_lanes<4>(totals[half]);
      const int32_t row = first_row + half * 8 + fragment_row();
#pragma unroll
      for (int32_t octet = 0; octet < kOctets; ++octet) {
        if (row >= count || octet * 8 >= args.head_size) continue;
        Bf16* to = args.y[row] + blockIdx.y * args.head_size + octet * 8 + fragment_column();
        *reinterpret_cast<uint32_t*>(to) =
            pack(sums[octet][2 * half] * share, sums[octet][2 * half + 1] * share);
      }
    }
  }

  float sums[kOctets][4] = {};
  float largest[2] = {-INFINITY, -INFINITY};
  /// This lane's part of each row's sum of weights.
  float totals[2] = {};
};

__device__ void hide_past(int32_t keys, float (&scores)[kKeys / 8][4]) {
#pragma unroll
  for (int32_t i = 0; i < kKeys / 2; ++i) {
    if (i / 4 * 8 + fragment_column() + i % 2 >= keys) scores[i / 4][i % 4] = -INFINITY;
  }
}

template <int32_t kOctets>
__device__ void add_values(const Stage& stage, const float (&weights)[kBands][kKeys / 8][4],
                           Band<kOctets> (&bands)[kBands]) {
#pragma unroll
  for (int32_t step = 0; step < kKeys / 16; ++step) {
    Left left[kBands];
    for (int32_t band = 0; band < kBands; ++band)
      left[band] = Left::from(weights[band][2 * step], weights[band][2 * step + 1]);
#pragma unroll
    for (int32_t octet = 0; octet < kOctets; octet += 2) {
      const RightPair values = as_pair(load_parts<true>(
          &stage.values[16 * step + lane_index() % 16][8 * (octet + lane_index() / 16)]));
#pragma unroll
      for (int32_t band = 0; band < kBands; ++band) {
        multiply_add(bands[band].sums[octet], left[band], values.halves[0]);
        if (octet + 1 < kOctets)
          multiply_add(bands[band].sums[octet + 1], left[band], values.halves[1]);
      }
    }
  }
}

template <int32_t kOctets>
__global__ __launch_bounds__(kThreads,
                             2) void attend(const __grid_constant__ PatchAttentionArgs args) {
  constexpr int32_t kSteps = (kOctets + 1) / 2;
  __shared__ Stage stages[2];
  await_inputs();
  const int32_t count = *args.rows.live;
  if (blockIdx.x * kQueries >= count) return;
  load_stage<2 * kSteps>(args, 0, count, stages[0]);
  const int32_t first_row = blockIdx.x * kQueries + warp_index() * kBands * 16;
  Left queries[kBands][kSteps];
#pragma unroll
  for (int32_t i = 0; i < kBands * kSteps; ++i)
    queries[i / kSteps][i % kSteps] =
        load_queries(args, first_row + i / kSteps * 16, i % kSteps * 16, count);

  const float scale = kLog2OfE * rsqrtf(static_cast<float>(args.head_size));
  const int32_t lane_key = lane_index() % 8 + lane_index() / 16 * 8;
  Band<kOctets> bands[kBands];
  for (int32_t first = 0, turn = 0; first < count; first += kKeys, turn ^= 1) {
    await_copies();
    // This stage has arrived, and every warp has left the other.
    __syncthreads();
    if (first + kKeys < count) load_stage<2 * kSteps>(args, first + kKeys, count, stages[turn ^ 1]);
    float scores[kBands][kKeys / 8][4] = {};
#pragma unroll
    for (int32_t step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int32_t key = 0; key < kKeys; key += 16) {
        const RightPair keys = as_pair(
            load_parts<false>(&stages[turn].keys[key + lane_key][16 * step + (lane_index() & 8)]));
        for (int32_t band = 0; band < kBands; ++band)
          multiply_add(&scores[band][key / 8], queries[band][step], keys);
      }
    }
#pragma unroll
    for (int32_t band = 0; band < kBands; ++band) {
      if (first + kKeys > count) hide_past(count - first, scores[band]);
      bands[band].weigh(scores[band], scale);
    }
    add_values(stages[turn], scores, bands);
  }
#pragma unroll
  for (int32_t band = 0; band < kBands; ++band)
    bands[band].store(args, first_row + 16 * band, count);
}

}  // namespace

void launch(const Gpu& gpu, const PatchAttentionArgs& args) {
  const LaunchShape shape{
      dim3(divide_up(args.rows.capacity, kQueries), args.y.width / args.head_size), kThreads};
  if (args.head_size <= 64) return enqueue(gpu, attend<8>, shape, args);
  enqueue(gpu, args.head_size == 72 ? attend<9> : attend<kMaxPatchHeadSize / 8>, shape, args);
}

}  // namespace reprise::cuda
