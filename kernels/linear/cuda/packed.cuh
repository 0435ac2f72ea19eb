#pragma once

// What the products with packed weights share. In each a warp owns one strip, which it loads from
// global memory straight into registers, and decodes into left operands. Tokens are on the right.

#include "kernels/device/cuda/hopper.cuh"
#include "kernels/linear/cuda/share.cuh"
#include "kernels/linear/int8_math.h"
#include "kernels/linear/linear.h"
#include "kernels/linear/matrix_cuda.cuh"
#include "kernels/linear/packed_strips.h"

namespace reprise::cuda {

struct PackedProduct {
  explicit PackedProduct(const LinearArgs& given) : args(given), layout(given.weight) {}

  LinearArgs args;
  StripLayout layout;

  /// A strip past the end reads the last one; its outputs are dropped.
  __device__ const uint32_t* strip(const void* weights, int32_t index) const {
    __builtin_assume(__isGlobal(weights));
    return static_cast<const uint32_t*>(weights) +
           int64_t{min(index, strips_of(args.weight) - 1)} * layout.band_words;
  }

  /// Brings a strip's scales into L2. Doing so for its codes too only slows the products.
  __device__ void prefetch_scales(const uint32_t* words) const {
    if (lane_index() == 0) prefetch(words, layout.first_code * sizeof(uint32_t));
  }

  /// A tile past the end reads the last one; the tokens have zeros there.
  template <WeightEncoding kEncoding>
  __device__ void load(LaneTile<kEncoding>& to, const uint32_t* words, int32_t tile) const {
    to.load(layout, words, min(tile, layout.tiles - 1), lane_index());
  }
};

/// Left operands in a tile.
inline constexpr int32_t kTileSteps = kTileColumns / 16;
static_assert(kTileColumns == kPackedColumns);

template <WeightEncoding kEncoding>
__device__ void decode(const LaneTile<kEncoding>& packed, Left (&weights)[kTileSteps]) {
  packed.decode(
      [&](int32_t step, int32_t part, uint32_t pair) { weights[step].parts[part] = pair; });
}

/// Where a warp turns its sums into outputs that stand side by side. With rows of 20 floats neither
/// its writes nor its reads meet in a bank.
struct alignas(16) Patch {
  static constexpr int32_t kTokens = 32;
  float sums[kTokens][kStripRows + 4];
};

template <Activations kActivations>
__device__ float gated_as(float gate, float up) {
  if constexpr (kActivations == Activations::kInt8)
    return int8::gated_output(rounded(gate), rounded(up));
  return gated_output(gate, up);
}

/// Writes 8 outputs of one token, or what there is room for. `first` is the first of their rows.
template <Activations kActivations>
__device__ void store_outputs(const LinearArgs& args, Vector values, int32_t token, int32_t first) {
  const int32_t room = (args.y ? args.y.width : args.y_fp32.width) - first;
  if (room <= 0) return;
  if (args.bias != nullptr) {
#pragma unroll
    for (int32_t i = 0; i < kVector; ++i) values[i] += args.bias[first + min(i, room - 1)];
  }
  if (args.y_holds != LinearArgs::Held::kNothing) {
    const Vector held = Vector::load(args.y[token] + first);
    const bool is_gate = args.y_holds == LinearArgs::Held::kGate;
#pragma unroll
    for (int32_t i = 0; i < kVector; ++i)
      values[i] =
          gated_as<kActivations>(is_gate ? held[i] : values[i], is_gate ? values[i] : held[i]);
  }
  if (room >= kVector && args.y) return values.store(args.y[token] + first);
  if (room >= kVector) return values.store(args.y_fp32[token] + first);
#pragma unroll
  for (int32_t i = 0; i < kVector - 1; ++i) {
    if (i < room && args.y) args.y[token][first + i] = narrow(values[i]);
    if (i < room && !args.y) args.y_fp32[token][first + i] = values[i];
  }
}

/// The usual case of `store_strip`: whole vectors of bf16, with nothing to add. They are rounded in
/// registers and pass the patch in *slabs* of one vector for each lane.
template <bool kIsGated, int32_t kParts>
__device__ void store_slabs(Rows<Bf16> y, const float (&sums)[kParts][4], Patch& patch,
                            int32_t strip, const TokenBlock& block) {
  constexpr int32_t kTokenVectors = kIsGated ? 1 : 2;
  constexpr int32_t kSlabParts = 4 / kTokenVectors;
  constexpr int32_t kSlabs = kParts / kSlabParts;
  constexpr int32_t kAtOnce = kSlabs % 4 == 0 ? 4 : 1;
  static_assert(kAtOnce * kWarp * sizeof(uint4) <= sizeof(Patch));
  auto* slabs = reinterpret_cast<uint4(*)[kWarp]>(&patch);
  const int32_t lane = lane_index();
  const int32_t place = kIsGated ? lane : lane / 16 * 16 + lane % 8 * 2 + lane / 8 % 2;
  const int32_t own_token = lane / kTokenVectors;
  Bf16* to =
      y[block.first_token + own_token] + (strip * kTokenVectors + lane % kTokenVectors) * kVector;
#pragma unroll
  for (int32_t first = 0; first < kSlabs; first += kAtOnce) {
    if (first * kSlabParts * 8 >= block.tokens()) break;
#pragma unroll
    for (int32_t slab = 0; slab < kAtOnce; ++slab) {
      Left pairs;
#pragma unroll
      for (int32_t i = 0; i < 4; ++i) {
        const float (&four)[4] = sums[(first + slab) * kSlabParts + i / kTokenVectors];
        pairs.parts[i] = kIsGated
                             ? pack(gated_output(four[0], four[2]), gated_output(four[1], four[3]))
                             : pack(four[i % 2 * 2], four[i % 2 * 2 + 1]);
      }
      store_parts_down(&slabs[slab][place], pairs);
    }
    __syncwarp();
#pragma unroll
    for (int32_t slab = 0; slab < kAtOnce; ++slab) {
      const int32_t before = (first + slab) * kSlabParts * 8;
      const uint4 outputs = slabs[slab][lane];
      if (before + own_token >= block.skipped && before + own_token < block.tokens())
        *reinterpret_cast<uint4*>(to + before * y.pitch) = outputs;
    }
    __syncwarp();
  }
}

/// Writes a strip's outputs for a block's tokens, which may be fewer than the warp has sums for.
template <Activations kActivations = Activations::kBf16, bool kTakesSlabs = true, int32_t kParts>
__device__ void store_strip(const LinearArgs& args, const float (&sums)[kParts][4], Patch& patch,
                            int32_t strip, const TokenBlock& block) {
  if constexpr (kIsHopperCode && kTakesSlabs && kActivations == Activations::kBf16 &&
                kParts % 4 == 0) {
    if (args.y && args.bias == nullptr && args.y_holds == LinearArgs::Held::kNothing &&
        (strip + 1) * kStripRows <= args.weight.rows) {
      if (args.weight.gated) return store_slabs<true>(args.y, sums, patch, strip, block);
      return store_slabs<false>(args.y, sums, patch, strip, block);
    }
  }
  constexpr int32_t kPatchParts = Patch::kTokens / 8;
  const int32_t tokens = min(block.tokens(), kParts * 8);
  // Rolled, so that the outputs' code is there once.
#pragma unroll 1
  for (int32_t done = 0; done < tokens; done += Patch::kTokens) {
#pragma unroll
    for (int32_t part = 0; part < kParts; ++part) {
      if (part / kPatchParts * Patch::kTokens != done) continue;
#pragma unroll
      for (int32_t i = 0; i < 4; ++i) {
        patch.sums[part % kPatchParts * 8 + fragment_column() + i % 2][fragment_row() + i / 2 * 8] =
            sums[part][i];
      }
    }
    __syncwarp();
    // A lane takes 8 outputs: all of a token's if they are gated, else half.
    const int32_t shift = args.weight.gated ? 0 : 1;
    const int32_t count = min(Patch::kTokens, tokens - done) << shift;
#pragma unroll 1
    for (int32_t index = lane_index(); index < count; index += kWarp) {
      const int32_t token = index >> shift;
      const int32_t half = index & shift;
      if (done + token < block.skipped) continue;
      Vector values = Vector::load(patch.sums[token] + half * kVector);
      if (args.weight.gated) {
        const Vector ups = Vector::load(patch.sums[token] + kVector);
#pragma unroll
        for (int32_t i = 0; i < kVector; ++i) values[i] = gated_as<kActivations>(values[i], ups[i]);
      }
      store_outputs<kActivations>(args, values, block.first_token + done + token,
                                  ((strip << shift) + half) * kVector);
    }
    __syncwarp();
  }
}

}  // namespace reprise::cuda
