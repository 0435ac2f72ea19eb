#pragma once

#include <vector>

#include "kernels/device/launch.h"
#include "kernels/stream_pages/stream_pages.h"
#include "runtime/executor/page_window.h"
#include "runtime/program/computation.h"

namespace reprise {

/// The launches that move a stage's paged planes around its operations: the splices after a plane
/// is written, and for pages in host memory their way to the device and back.
class PageMoves {
 public:
  /// `heap` is where the blocks are. Refuses to stream planes that are in use at the same time,
  /// unless they are pooled, since the window has room for one.
  PageMoves(const Stage& stage, const StateLayout& layout, std::byte* heap, const Step& step,
            const PageWindow& window);

  // These two add the moves around the stage's operation with that index, whose launch is `own`.
  void add_before(size_t operation, const Launch& own, std::vector<Launch>& launches) const;
  void add_after(size_t operation, std::vector<Launch>& launches) const;

 private:
  struct Use {
    uint32_t plane;
    /// The operations that write it and that read it last.
    size_t first;
    size_t last;
    /// Whether sparse attention is all that reads it.
    bool is_picked = true;
    StreamPagesArgs::Phase fetch = StreamPagesArgs::Phase::kFetch;
    /// The window is free for it from this operation on.
    size_t free_from = 0;
  };

  void choose_fetches();
  PageStrips strips_of(const Use& use) const;
  void stream(StreamPagesArgs::Phase phase, const Use& use, std::vector<Launch>& launches) const;

  const StateLayout& layout_;
  std::byte* heap_;
  Step step_;
  const PageWindow& window_;
  bool splices_;
  /// In the order that they are written.
  std::vector<Use> uses_;
};

}  // namespace reprise
