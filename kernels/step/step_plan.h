#pragma once

#include <span>
#include <vector>

#include "kernels/step/step_table.h"

namespace reprise {

/// A chain with more new rows than this is quicker chunk by chunk.
inline constexpr int32_t kRowChainRows = 8;

/// Query rows (tokens times the query group) in an attention tile and in a split.
inline constexpr int32_t kTileQueryRows = 128;
inline constexpr int32_t kSplitQueryRows = 16;

/// A step table while the host builds it. See step_table.h for each array.
struct StepPlan {
  std::vector<StepRow> rows;
  std::vector<RowRef> earlier;
  std::vector<AdapterTile> adapter_tiles;
  std::vector<ScanChunk> chunks;
  /// Parents first, each owning the chunks after the previous one's. `encode` picks the row chains.
  std::vector<ScanChain> chains;
  std::vector<AttentionRun> runs;
  std::vector<BlockId> pages;
  std::vector<KvSplice> splices;
  std::vector<StepOutput> outputs;
  std::vector<SeenToken> seen;
  std::vector<TokenId> targets;
  std::vector<StreamedPage> streamed;
  uint32_t epoch = 0;
  /// Whether tiles may read the segments that short runs have in common.
  bool shares_segments = true;
};

/// Limits that admit any step of that many rows and runs over sequences of `context` tokens.
StepLimits limits_for(int32_t rows, int32_t runs, int32_t context, int32_t vocabulary,
                      int32_t query_group, int32_t window = 0);

/// Refuses a plan that breaks a limit or a kernel's contract.
void validate(const StepPlan& plan, const StepLimits& limits, int32_t vocabulary);

struct EncodedStep {
  size_t bytes;
  bool decode_only;
};

/// Where a table has its first section, which is `rows`.
inline constexpr size_t kFirstSectionOffset =
    (sizeof(StepTable) + kVectorBytes - 1) / kVectorBytes * kVectorBytes;

/// The size of the largest table within `limits`.
size_t table_bytes(const StepLimits& limits);

/// Writes a valid plan to `table`, which has table_bytes(limits) bytes, aligned to 16.
EncodedStep encode(const StepPlan& plan, const StepLimits& limits, std::span<std::byte> table);

}  // namespace reprise
