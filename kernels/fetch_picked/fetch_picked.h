#pragma once

// Brings what sparse attention will read of streamed pages to their places, through a cache on the
// device. The cache has a *line* for the keys and values of a few neighbouring positions: as many
// as a key block has, but aligned in their page.

#include "kernels/block_index/key_blocks.h"
#include "kernels/device/kernel.h"

namespace reprise {

/// Versions and epochs count from 1 to this. Before either starts again, the tags are zeroed.
inline constexpr uint32_t kLastStamp = (1 << 29) - 1;

/// One plane's lines, in sets. The line of a set that was used longest ago is replaced.
struct LineCache {
  static constexpr int32_t kWays = 8;

  int32_t sets = 0;
  /// One for each line: what it holds, and the epoch of its last use. They start as zeros.
  uint64_t* tags = nullptr;
  std::byte* lines = nullptr;

  struct Claim {
    enum class Outcome : uint8_t {
      kHit,
      /// The caller fills the line.
      kMiss,
      /// Another row of this step has the same line, and brings it.
      kShared,
      /// This step uses every line of the set.
      kNoRoom,
    } outcome;
    int32_t line = 0;
  };

  /// A line that is claimed in an epoch is not replaced in it, so claims may run side by side.
  /// `exchange(tag, expected, wanted)` says whether it has set the tag.
  template <typename Exchange>
  REPRISE_ANYWHERE Claim claim(uint32_t version, int32_t index_in_page, uint32_t epoch,
                               const Exchange& exchange) const {
    const uint64_t name = uint64_t{version} * kPageRows + index_in_page;
    const auto first = static_cast<int32_t>((name * 0x9E3779B97F4A7C15 >> 32) % sets) * kWays;
    for (;;) {
      int32_t chosen = 0;
      uint64_t old = kLastStamp;
      bool is_there = false;
      for (int32_t line = first; line < first + kWays; ++line) {
        const uint64_t tag = *static_cast<volatile uint64_t*>(tags + line);
        const bool matches = tag / (kLastStamp + 1) == name;
        if (is_there || (!matches && (tag & kLastStamp) > (old & kLastStamp))) continue;
        chosen = line;
        old = tag;
        is_there = matches;
      }
      using enum Claim::Outcome;
      if ((old & kLastStamp) == epoch) return {is_there ? kShared : kNoRoom};
      if (exchange(tags + chosen, old, name * (kLastStamp + 1) + epoch))
        return {is_there ? kHit : kMiss, chosen};
    }
  }
};

/// It leaves out the pages that come whole.
struct FetchPickedArgs {
  Step step;
  /// These two are as in AttentionArgs.
  KeyBlocks blocks;
  Rows<const float> picked;
  Blocks pages;
  PageStrips strips;
  /// The plane's part of a page in host memory.
  size_t offset = 0;
  LineCache cache;

  /// What a row needs of a page.
  struct Need {
    /// Null if there is nothing to bring.
    const StreamedPage* page = nullptr;
    int32_t first_row = 0;
  };

  /// With a delay, a key block lies in two lines.
  REPRISE_ANYWHERE int32_t needs_of_row() const { return picked.width * (1 + blocks.delay); }
  REPRISE_ANYWHERE Need need(int32_t row, int32_t index) const {
    const StepTable& table = *step.table;
    const PickedKeys keys(blocks, picked, row, table.rows[row].position);
    const int32_t block = index % picked.width;
    if (block >= keys.picked_count()) return {};
    const int32_t position =
        keys.position(block * blocks.size + (index < picked.width ? 0 : blocks.size - 1));
    const int32_t source =
        table.page_sources[run_of_row(table, row).first_page + position / kPageRows];
    if (source < table.whole_count) return {};
    return {&table.streamed[source], position % kPageRows / blocks.size * blocks.size};
  }

  // A line has the vectors of its entries, strip by strip, and then its scales likewise.
  REPRISE_ANYWHERE int32_t vectors_in_strip() const {
    return blocks.size * strips.entry_bytes / int32_t{kVectorBytes};
  }
  REPRISE_ANYWHERE int32_t vectors() const { return strips.count * vectors_in_strip(); }
  REPRISE_ANYWHERE int32_t scales() const { return strips.scale_count * blocks.size; }
  REPRISE_ANYWHERE int64_t line_bytes() const {
    return round_up<int64_t>(vectors() * kVectorBytes + scales() * sizeof(uint16_t), kVectorBytes);
  }
  /// Where each lies in the plane's part of a page, in bytes.
  REPRISE_ANYWHERE int64_t vector_offset(int32_t vector, int32_t first_row) const {
    return strips.offset_of(vector / vectors_in_strip(), first_row) +
           vector % vectors_in_strip() * int64_t{kVectorBytes};
  }
  REPRISE_ANYWHERE int64_t scale_offset(int32_t scale, int32_t first_row) const {
    return strips.scales_offset() +
           int64_t{2} * (scale / blocks.size * kPageRows + first_row + scale % blocks.size);
  }
};

REPRISE_KERNEL(FetchPickedArgs, "fetch_picked");

}  // namespace reprise
