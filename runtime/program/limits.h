#pragma once

// The most that a program may hold. Within these, every count fits in 32 bits and every size in
// 64, with room to multiply by the rows of a step.

#include <cstdint>

namespace reprise::program_limits {

inline constexpr uint64_t kFileBytes = 64 << 20;
inline constexpr uint64_t kNameBytes = 512;
inline constexpr uint64_t kSourceBytes = 4096;

inline constexpr uint64_t kVocabulary = 1 << 22;
/// Above this, fp32 cannot hold a position for RoPE.
inline constexpr uint64_t kPositions = 1 << 24;
/// Layers of each kind.
inline constexpr uint64_t kLayers = 1024;
inline constexpr uint64_t kHeads = 512;
inline constexpr uint64_t kQueryGroup = 64;

/// A checkpoint may have three for each expert.
inline constexpr uint64_t kTensors = 1 << 18;
inline constexpr uint64_t kDimensions = 8;
inline constexpr uint64_t kWeights = 1 << 16;
/// In one weight.
inline constexpr uint64_t kParts = 256;
/// Rows or columns of a weight, columns of a tensor, and columns of a buffer.
inline constexpr uint64_t kExtent = 1 << 22;
/// Rows of a table, and so of a tensor.
inline constexpr uint64_t kTableRows = INT32_MAX;
inline constexpr uint64_t kTableParts = 4096;
/// In all weights together.
inline constexpr uint64_t kWeightElements = uint64_t{1} << 40;

inline constexpr uint64_t kPlanes = 1 << 13;
inline constexpr uint64_t kInputs = 64;
inline constexpr uint64_t kStages = 16;
/// In all attributes together.
inline constexpr uint64_t kAttributeValues = 1 << 22;

// In one stage.
inline constexpr uint64_t kOperations = 1 << 14;
inline constexpr uint64_t kResults = 16;
inline constexpr uint64_t kBuffers = 1 << 15;
inline constexpr uint64_t kRowBytes = 1 << 28;

}  // namespace reprise::program_limits
