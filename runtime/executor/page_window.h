#pragma once

#include <functional>

#include "kernels/step/step_plan.h"
#include "kernels/support/error.h"

namespace reprise {

/// A step reads more streamed pages than the window holds. Only a smaller step helps.
class WindowFull : public OutOfMemory {
 public:
  using OutOfMemory::OutOfMemory;
};

/// Device memory with a place for one layer's part of each page that a step streams. The layers use
/// it in turn; each one's base lies a part further on, so it has a spare place for each layer.
struct PageWindow {
  BlockId first = kNoBlock;
  /// From one place to the next, in kBlockUnit bytes.
  BlockId stride = 0;
  int32_t places = 0;

  /// Lists the plan's streamed pages, and names them by their places everywhere else in it.
  void stage(StepPlan& plan, const std::function<std::byte*(BlockId)>& address_of) const;
};

}  // namespace reprise
