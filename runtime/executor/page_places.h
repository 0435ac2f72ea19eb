#pragma once

#include <functional>
#include <unordered_map>

#include "kernels/device/device.h"
#include "kernels/step/step_plan.h"
#include "runtime/executor/page_window.h"
#include "runtime/state/heap.h"

namespace reprise {

/// Which streamed page has which place of a window. A page keeps its place until another needs it.
class PagePlaces {
 public:
  /// `memory` is the start of the heap's buffer. All four must outlive it.
  PagePlaces(Device& device, const PageWindow& window, Heap& heap, std::byte* memory);
  PagePlaces(const PagePlaces&) = delete;
  PagePlaces& operator=(const PagePlaces&) = delete;
  ~PagePlaces() { heap_.on_streamed_page = nullptr; }

  /// Lists the plan's streamed pages, and names them by their places everywhere else in it.
  void stage(StepPlan& plan, const std::function<std::byte*(BlockId)>& address_of);
  /// For each table of that step. See StepTable::epoch.
  uint32_t next_epoch() { return window_.has_line_caches() ? ++epoch_ : 0; }
  /// Call once its trunk is queued, which fills the new places.
  void commit();

 private:
  struct Place {
    BlockId page = kNoBlock;
    uint32_t version = 0;
    bool is_filled = false;
    /// The last step that had it, and its index in that step's list.
    int64_t step = 0;
    int32_t index = -1;
  };

  void start_anew();
  void forget(BlockId page);
  int32_t place_of(BlockId page);

  Device& device_;
  const PageWindow& window_;
  Heap& heap_;
  std::byte* memory_;
  std::vector<Place> places_;
  std::unordered_map<BlockId, int32_t> by_page_;
  /// The places of the last step that was staged.
  std::vector<int32_t> staged_;
  int32_t next_to_take_ = 0;
  int64_t step_ = 0;
  uint32_t version_ = 0;
  uint32_t epoch_ = 0;
};

}  // namespace reprise
