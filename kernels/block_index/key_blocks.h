#pragma once

#include "kernels/step/step_table.h"

namespace reprise {

/// In the blocks that one query picks.
inline constexpr int32_t kMaxPickedKeys = 16384;

/// How sparse attention cuts a sequence's keys into *key blocks*. A query sees some of the full
/// ones up to its position, and all keys after those.
struct KeyBlocks {
  /// Positions in a block. It divides a page.
  int32_t size = 0;
  /// Where the first block starts: 1 in a drafter, whose keys stand one position late, else 0.
  int32_t delay = 0;

  /// How many are full once that position has its key.
  REPRISE_ANYWHERE int32_t full_at(int32_t position) const { return (position + 1 - delay) / size; }
  REPRISE_ANYWHERE int32_t first_position(int32_t block) const { return block * size + delay; }
  REPRISE_ANYWHERE bool ends_at(int32_t position) const {
    return position >= delay && (position + 1 - delay) % size == 0;
  }

  /// A block's pooled key lies in the page of its last position, so that a page never changes once
  /// it is full.
  REPRISE_ANYWHERE int32_t entry_of(int32_t block) const { return block + delay; }
  REPRISE_ANYWHERE int32_t in_page() const { return kPageRows / size; }
  REPRISE_ANYWHERE Entries entries() const { return {size, delay == 0 ? size - 1 : 0}; }
};

/// The keys that a row sees, in order: those of its picked blocks, and those after its last full
/// one.
class PickedKeys {
 public:
  REPRISE_ANYWHERE PickedKeys(KeyBlocks blocks, Rows<const float> picked, int32_t row,
                              int32_t position)
      : blocks_(blocks),
        picked_(picked[row]),
        full_(blocks.full_at(position)),
        picked_count_(full_ < picked.width ? full_ : picked.width),
        count_(picked_count_ * blocks.size + position + 1 - blocks.first_position(full_)) {}

  REPRISE_ANYWHERE int32_t count() const { return count_; }
  REPRISE_ANYWHERE int32_t picked_count() const { return picked_count_; }

  /// Whatever names no full block stands for the nearest one, so no input leads out of bounds.
  REPRISE_ANYWHERE int32_t position(int32_t key) const {
    int32_t block = full_;
    if (const int32_t index = key / blocks_.size; index < picked_count_) {
      const float named = picked_[index];
      const auto last = static_cast<float>(full_ - 1);
      block = static_cast<int32_t>(named > 0 ? (named < last ? named : last) : 0);
    }
    return blocks_.first_position(block) + key % blocks_.size;
  }

 private:
  KeyBlocks blocks_;
  const float* picked_;
  int32_t full_;
  int32_t picked_count_;
  int32_t count_;
};

/// The run that has a row of the step.
REPRISE_ANYWHERE inline const AttentionRun& run_of_row(const StepTable& table, int32_t row) {
  int32_t low = 0;
  for (int32_t high = table.runs.count; high - low > 1;) {
    const int32_t middle = (low + high) / 2;
    (table.runs[middle].first_row <= row ? low : high) = middle;
  }
  return table.runs[low];
}

}  // namespace reprise
