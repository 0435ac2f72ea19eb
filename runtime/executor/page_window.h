#pragma once

#include "kernels/fetch_picked/fetch_picked.h"
#include "kernels/support/error.h"
#include "runtime/state/state_layout.h"

namespace reprise {

/// A step reads more streamed pages, or more images, than there is room for. Only a smaller step
/// helps.
class WindowFull : public OutOfMemory {
 public:
  using OutOfMemory::OutOfMemory;
};

/// Device memory with a place for one layer's part of each page that a step streams. The layers use
/// it in turn; each one's base lies a part further on, so it has a spare place for each layer.
///
/// A model with pooled planes has sparse attention. Its window goes on with all pooled parts for
/// each place, which stay from step to step, and with a LineCache for each other paged plane.
struct PageWindow {
  PageWindow() = default;
  /// `streamed_pages` are those of the longest sequence.
  PageWindow(const StateLayout& layout, int32_t place_count, int64_t streamed_pages,
             int32_t sequences);

  bool has_line_caches() const { return line_positions > 0; }
  /// What each further place takes.
  uint64_t place_bytes() const { return stride * kBlockUnit + pooled_bytes; }

  // `heap` is the start of the heap's buffer.
  PlanePages pages(const StateLayout& layout, size_t plane, std::byte* heap) const;
  LineCache line_cache(const StateLayout& layout, size_t plane, std::byte* heap) const;
  /// All caches together, as offsets in that buffer.
  StateLayout::Range line_caches() const {
    return {first * kBlockUnit + caches_offset, first * kBlockUnit + bytes};
  }

  BlockId first = kNoBlock;
  /// From one place to the next, in kBlockUnit bytes.
  BlockId stride = 0;
  int32_t places = 0;
  /// Of a page's pooled planes together.
  uint64_t pooled_bytes = 0;
  /// Those of a key block, and how many each cache has room for.
  int32_t line_positions = 0;
  int32_t cached_positions = 0;
  // From the window's start.
  uint64_t pooled_offset = 0;
  uint64_t caches_offset = 0;
  uint64_t bytes = 0;

 private:
  uint64_t cache_bytes(const Plane& plane) const;
};

}  // namespace reprise
