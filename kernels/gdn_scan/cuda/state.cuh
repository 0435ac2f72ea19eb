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

/// 16 value dimensions of one head's state, in a warp's registers. It is held transposed, so that
/// every result is the left operand of the next product and never passes through memory.
class StateSlice {
 public:
  __device__ StateSlice(int32_t head, int32_t column)
      : offset_((head * kGdnHead + column + fragment_row()) * kGdnHead + fragment_column()) {}

  /// Zeros for kNoBlock. Reads past L1, since another block may just have handed it off.
  __device__ void load(Blocks blocks, BlockId block) {
    const float* from = blocks.at<float>(block) + offset_;
#pragma unroll
    for (int32_t i = 0; i < 2 * kParts; ++i) {
      const float2 pair =
          block == kNoBlock ? float2{} : __ldcg(reinterpret_cast<const float2*>(from + place(i)));
      sums_[i / 2][i % 2 * 2] = pair.x;
      sums_[i / 2][i % 2 * 2 + 1] = pair.y;
    }
  }

  __device__ void store(Blocks blocks, BlockId block) const {
    float* to = blocks.at<float>(block) + offset_;
#pragma unroll
    for (int32_t i = 0; i < 2 * kParts; ++i) {
      *reinterpret_cast<float2*>(to + place(i)) = {sums_[i / 2][i % 2 * 2],
                                                   sums_[i / 2][i % 2 * 2 + 1]};
    }
  }

  /// Rounded to bf16, for one block of key dimensions.
  __device__ Left operand(int32_t block) const {
    return Left::from(sums_[2 * block], sums_[2 * block + 1]);
  }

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

  __device__ static int32_t place(int32_t pair) { return pair % 2 * 8 * kGdnHead + pair / 2 * 8; }

  int32_t offset_;
  float sums_[kParts][4];
};

}  // namespace reprise::cuda::scan
