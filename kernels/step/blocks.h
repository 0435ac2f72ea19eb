#pragma once

// How sequences are cut by position, and how their memory is addressed.

#include "kernels/support/rows.h"

namespace reprise {

// The three grids are anchored at position 0. Changing a chunk or a segment changes the bits.
inline constexpr int32_t kChunkRows = 64;
inline constexpr int32_t kPageRows = 64;
inline constexpr int32_t kSegmentKeys = 1024;
inline constexpr int32_t kSegmentPages = kSegmentKeys / kPageRows;

/// A block of sequence memory: its offset in the heap, in units of kBlockUnit bytes.
using BlockId = uint32_t;
inline constexpr BlockId kNoBlock = 0;
inline constexpr size_t kBlockUnit = 256;

/// One plane's part of every block of one kind: the heap's address plus that plane's offset.
struct Blocks {
  std::byte* base = nullptr;

  template <typename T>
  REPRISE_ANYWHERE T* at(BlockId block) const {
    return reinterpret_cast<T*>(base + block * kBlockUnit);
  }
};

/// The Blocks of a paged plane whose streamed pages may have their parts in memory of its own.
struct PlanePages {
  Blocks blocks;
  /// The places of streamed pages have the ids from this one on, `place_stride` apart.
  BlockId first_place = UINT32_MAX;
  BlockId place_stride = 1;
  /// `part_bytes` for each place.
  std::byte* parts = nullptr;
  size_t part_bytes = 0;

  template <typename T>
  REPRISE_ANYWHERE T* at(BlockId page) const {
    if (page < first_place) return blocks.at<T>(page);
    return reinterpret_cast<T*>(parts + (page - first_place) / place_stride * part_bytes);
  }
};

/// Which rows of a page write an entry of a paged plane: of every `positions`, the one with the
/// index `written_at`.
struct Entries {
  int32_t positions = 1;
  int32_t written_at = 0;

  REPRISE_ANYWHERE int32_t in_page() const { return kPageRows / positions; }
  /// How many a page's first rows have written.
  REPRISE_ANYWHERE int32_t of_first(int32_t rows) const {
    return (rows + positions - 1 - written_at) / positions;
  }
  bool operator==(const Entries&) const = default;
};

/// A plane's part of a page: `count` strips of entries, and then `scale_count` strips that have two
/// bytes for each position.
struct PageStrips {
  int32_t count = 0;
  int32_t entry_bytes = 0;
  int32_t scale_count = 0;
  Entries entries;

  REPRISE_ANYWHERE int64_t offset_of(int64_t strip, int32_t entry) const {
    return (strip * entries.in_page() + entry) * entry_bytes;
  }
  REPRISE_ANYWHERE int64_t scales_offset() const { return offset_of(count, 0); }
};

}  // namespace reprise
