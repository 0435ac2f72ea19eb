#pragma once

#include "kernels/gdn_scan/cuda/chunk.cuh"

namespace reprise::cuda::scan {

/// One block of a chunk's U, with tokens across, as the fold takes it.
__device__ inline Left decayed_to_end(const Left& u, const Factors& factors, int32_t block) {
  Left decayed;
#pragma unroll
  for (int32_t part = 0; part < 4; ++part) {
    const float* to_end = factors.to_end + block * 16 + part / 2 * 8 + fragment_column();
    const float2 pair = unpack(u.parts[part]);
    decayed.parts[part] = pack(pair.x * to_end[0], pair.y * to_end[1]);
  }
  return decayed;
}

using RoundedState = Left[kHeadBlocks];

/// A StateSlice in memory, in the order that a warp holds it. Each fp32 value is cut into its
/// rounding to bf16 and a signed rest, so that a decode step reads half of the bytes.
struct StoredSlice {
  uint4 rounded[kHeadBlocks][kWarp];
  uint4 rest[kHeadBlocks][kWarp];

  __device__ static StoredSlice& in(Blocks blocks, BlockId block, int32_t head, int32_t column) {
    return blocks.at<StoredSlice>(block)[head * kHeadBlocks + column / 16];
  }
  /// Reads past L1, since another block may just have handed the state off.
  __device__ static Left read(const uint4 (&lanes)[kWarp]) {
    const uint4 bits = __ldcg(&lanes[lane_index()]);
    return {{bits.x, bits.y, bits.z, bits.w}};
  }
  __device__ static void write(uint4 (&lanes)[kWarp], const Left& halves) {
    lanes[lane_index()] = {halves.parts[0], halves.parts[1], halves.parts[2], halves.parts[3]};
  }
};

/// Zeros for kNoBlock.
__device__ inline void load_rounded(RoundedState& state, Blocks blocks, BlockId block, int32_t head,
                                    int32_t column) {
  const StoredSlice& stored = StoredSlice::in(blocks, block, head, column);
#pragma unroll
  for (int32_t i = 0; i < kHeadBlocks; ++i)
    state[i] = block == kNoBlock ? Left{} : StoredSlice::read(stored.rounded[i]);
}

/// 16 value dimensions of one head's state, in a warp's registers. It is held transposed, so that
/// every result is the left operand of the next product and never passes through memory.
class StateSlice {
 public:
  __device__ StateSlice(int32_t head, int32_t column) : head_(head), column_(column) {}

  /// Zeros for kNoBlock.
  __device__ void load(Blocks blocks, BlockId block) {
    const StoredSlice& stored = StoredSlice::in(blocks, block, head_, column_);
#pragma unroll
    for (int32_t i = 0; i < kHeadBlocks; ++i) {
      const Left rounded = block == kNoBlock ? Left{} : StoredSlice::read(stored.rounded[i]);
      const Left rest = block == kNoBlock ? Left{} : StoredSlice::read(stored.rest[i]);
#pragma unroll
      for (int32_t part = 0; part < 4; ++part) {
        float* pair = sums_[2 * i + part / 2] + part % 2 * 2;
        const uint32_t high = rounded.parts[part];
        const auto low = static_cast<int32_t>(rest.parts[part]);
        pair[0] = __uint_as_float((high << 16) + static_cast<int16_t>(low));
        pair[1] = __uint_as_float((high & 0xFFFF0000) + (low >> 16));
      }
    }
  }

  __device__ void store(Blocks blocks, BlockId block) const {
    StoredSlice& stored = StoredSlice::in(blocks, block, head_, column_);
#pragma unroll
    for (int32_t i = 0; i < kHeadBlocks; ++i) {
      StoredSlice::write(stored.rounded[i], operand(i));
      StoredSlice::write(stored.rest[i], halves(i, 0, kLowHalves));
    }
  }

  /// Rounded to bf16, for one block of key dimensions. Ties go away from zero, or the rest would
  /// need 17 bits.
  __device__ Left operand(int32_t block) const { return halves(block, 0x8000, kHighHalves); }

  __device__ void round(RoundedState& operands) const {
#pragma unroll
    for (int32_t i = 0; i < kHeadBlocks; ++i) operands[i] = operand(i);
  }
  __device__ auto& sums() { return sums_; }

  /// The first half of a fold.
  __device__ void decay(const Factors& factors) {
    const float factor = factors.from_start[kChunkRows - 1];
#pragma unroll
    for (int32_t i = 0; i < 4 * kParts; ++i) sums_[i / 4][i % 4] *= factor;
  }

  /// Takes in a full chunk, whose U is given with tokens across.
  __device__ void fold(const Left (&u)[kRowBlocks], const Factors& factors, const HeadTile& k) {
    decay(factors);
#pragma unroll
    for (int32_t block = 0; block < kRowBlocks; ++block) {
      const Left decayed = decayed_to_end(u[block], factors, block);
#pragma unroll
      for (int32_t keys = 0; keys < kHeadBlocks; ++keys) {
        multiply_add(&sums_[2 * keys], decayed, k.right_pair_down(block * 16, keys * 16));
      }
    }
  }

 private:
  static constexpr int32_t kParts = kGdnHead / 8;

  static constexpr uint32_t kLowHalves = 0x5410;
  static constexpr uint32_t kHighHalves = 0x7632;

  __device__ Left halves(int32_t block, uint32_t addend, uint32_t which) const {
    Left picked;
#pragma unroll
    for (int32_t part = 0; part < 4; ++part) {
      const float* pair = sums_[2 * block + part / 2] + part % 2 * 2;
      picked.parts[part] =
          __byte_perm(__float_as_uint(pair[0]) + addend, __float_as_uint(pair[1]) + addend, which);
    }
    return picked;
  }

  int32_t head_;
  int32_t column_;
  float sums_[kParts][4];
};

}  // namespace reprise::cuda::scan
