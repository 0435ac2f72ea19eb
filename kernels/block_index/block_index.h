#pragma once

// The indexer of sparse attention. Each key block has a pooled key in a paged plane, and each query
// picks the blocks whose pooled keys suit it best.

#include "kernels/block_index/key_blocks.h"
#include "kernels/device/kernel.h"

namespace reprise {

inline constexpr int32_t kMaxIndexHeads = 8;
/// The size of an indexer's head is a multiple of 32, up to this.
inline constexpr int32_t kMaxIndexHeadSize = 128;

/// In a row that ends a block, y is the block's pooled key: the mean of its x, rounded, normed and
/// rounded again, and rotated by the block's first position. In any other row it is zeros.
/// A row with a `window_store` copies its x there.
struct PoolKeysArgs {
  Step step;
  KeyBlocks blocks;
  Rows<const Bf16> x;
  /// These are as in RopeAppendArgs.
  const float* norm = nullptr;
  float weight_offset = 0;
  float epsilon = 0;
  const float* frequencies = nullptr;
  int32_t pairs = 0;
  float rotation_scale = 1;
  Blocks kept_rows;
  Rows<Bf16> y;

  /// Of a row that ends a block.
  REPRISE_ANYWHERE const Bf16* member(int32_t row, int32_t index) const {
    if (index == blocks.size - 1) return x[row];
    return row_at(step.rows_before(row, blocks.size - 1)[index], x, kept_rows);
  }
};

/// Writes each row that ends a block to its page, which is Bf16[blocks.in_page()][x.width].
struct IndexAppendArgs {
  Step step;
  KeyBlocks blocks;
  Rows<const Bf16> x;
  PlanePages pages;

  /// Null unless the row writes one. With a delay, position 0 writes one that nothing reads.
  REPRISE_ANYWHERE Bf16* entry_of(int32_t row) const {
    const StepRow& own = step.table->rows[row];
    if (own.position % blocks.size != blocks.entries().written_at) return nullptr;
    return pages.at<Bf16>(own.page) + own.position % kPageRows / blocks.size * x.width;
  }
};

/// A block's score is the sum over the heads of max(q · its pooled key, 0). A row of `picked` lists
/// the full blocks with the greatest scores in ascending order, as whole numbers, and is filled up
/// with zeros. Of equal scores the lower block wins.
struct PickBlocksArgs {
  Step step;
  KeyBlocks blocks;
  int32_t head_size = 0;
  Rows<const Bf16> q;
  PlanePages pages;
  /// See Device::workspace_bytes.
  std::byte* workspace = nullptr;
  /// At any alignment.
  Rows<float> picked;

  REPRISE_ANYWHERE int32_t heads() const { return q.width / head_size; }
  REPRISE_ANYWHERE const Bf16* pooled_key(const AttentionRun& run, int32_t block) const {
    const int32_t entry = blocks.entry_of(block);
    const BlockId page = step.table->pages[run.first_page + entry / blocks.in_page()];
    return pages.at<Bf16>(page) + entry % blocks.in_page() * head_size;
  }
};

REPRISE_KERNEL(PoolKeysArgs, "pool_keys");
REPRISE_KERNEL(IndexAppendArgs, "index_append");
REPRISE_KERNEL(PickBlocksArgs, "pick_blocks");

}  // namespace reprise
