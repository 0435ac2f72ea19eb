#include "runtime/state/state_layout.h"

#include <algorithm>

namespace reprise {
namespace {

/// What a plane has in a block of that kind, without padding.
size_t part_bytes(const Plane& plane, BlockKind kind) {
  const auto if_retained = [&](Retention retention, uint64_t bytes) -> size_t {
    return plane.retention == retention ? bytes : 0;
  };
  switch (kind) {
    case BlockKind::kPage:
      return if_retained(Retention::kPaged, plane.bytes);
    case BlockKind::kWindowRow:
      return if_retained(Retention::kWindow, plane.bytes);
    case BlockKind::kOpenRow:
      return if_retained(Retention::kFolded, plane.open_row_bytes);
    case BlockKind::kSolvedRow:
      return if_retained(Retention::kFolded, plane.solved_row_bytes);
    case BlockKind::kState:
    case BlockKind::kHandoff:
      break;
  }
  return if_retained(Retention::kFolded, plane.bytes);
}

size_t padded_part_bytes(const Plane& plane, BlockKind kind) {
  return round_up(part_bytes(plane, kind), kBlockUnit);
}

}  // namespace

StateLayout::StateLayout(std::vector<Plane> planes) : planes_(std::move(planes)) {
  for (size_t index = 0; index < kBlockKinds; ++index) {
    const auto kind = static_cast<BlockKind>(index);
    Sizes& sizes = sizes_[index];
    for (const Plane& plane : planes_) {
      sizes.bytes += padded_part_bytes(plane, kind);
      sizes.widest_part = std::max(sizes.widest_part, padded_part_bytes(plane, kind));
    }
    if (kind == BlockKind::kHandoff) sizes.bytes = sizes.widest_part;
    slab_bytes_ = std::max(slab_bytes_, sizes.bytes);
  }
  // Pages fill most of a heap, so they are the ones to divide a slab without remainder.
  if (has(BlockKind::kPage)) slab_bytes_ = round_up(slab_bytes_, block_bytes(BlockKind::kPage));
  for (const Plane& plane : planes_) window_ = std::max(window_, plane.window);
}

size_t StateLayout::plane_offset(BlockKind kind, size_t plane) const {
  if (kind == BlockKind::kHandoff) return 0;
  size_t offset = 0;
  for (const Plane& earlier : planes().first(plane)) offset += padded_part_bytes(earlier, kind);
  return offset;
}

size_t StateLayout::checkpoint_bytes() const {
  return has(BlockKind::kState) ? block_bytes(BlockKind::kState)
                                : window_ * block_bytes(BlockKind::kWindowRow);
}

int32_t StateLayout::first_row(BlockKind kind, int32_t floor) const {
  return kind == BlockKind::kWindowRow ? std::max(floor - window_, 0)
                                       : floor / kChunkRows * kChunkRows;
}

std::pair<size_t, size_t> StateLayout::locate(BlockId block) const {
  const uint64_t offset = block * kBlockUnit - kFirstSlabOffset;
  return {offset / slab_bytes_, offset % slab_bytes_};
}

uint64_t StateLayout::heap_bytes(int32_t sequences, int32_t length, int32_t resident_pages,
                                 int32_t drafts) const {
  const auto slabs = [&](BlockKind kind, uint64_t blocks_each) -> uint64_t {
    if (!has(kind)) return 0;
    return divide_up<uint64_t>(blocks_each * sequences, slab_bytes_ / block_bytes(kind));
  };
  // A step holds the rows that it inherits until it has stored those that replace them.
  const uint64_t open_rows = std::min(length, 2 * kChunkRows + drafts);
  const uint64_t count =
      slabs(BlockKind::kPage, std::min(divide_up(length, kPageRows), resident_pages)) +
      slabs(BlockKind::kState, 1) + slabs(BlockKind::kWindowRow, 2 * (window_ + 1 + drafts)) +
      slabs(BlockKind::kOpenRow, open_rows) + slabs(BlockKind::kSolvedRow, open_rows);
  return kFirstSlabOffset + count * slab_bytes_;
}

std::vector<StateLayout::Range> StateLayout::unused_ranges(BlockKind kind, int32_t rows) const {
  std::vector<Range> ranges;
  uint64_t start = 0;
  for (const Plane& plane : planes_) {
    const uint64_t bytes = part_bytes(plane, kind);
    if (bytes == 0) continue;
    uint64_t at = start;
    for (const auto [count, entry_bytes] : plane.strips) {
      const uint64_t strip_bytes = plane.entries.in_page() * uint64_t{entry_bytes};
      for (uint32_t i = 0; i < count; ++i, at += strip_bytes)
        ranges.emplace_back(at + plane.entries.of_first(rows) * entry_bytes, at + strip_bytes);
    }
    const uint64_t end = start + padded_part_bytes(plane, kind);
    if (start + bytes < end) ranges.emplace_back(start + bytes, end);
    start = end;
  }
  return ranges;
}

}  // namespace reprise
