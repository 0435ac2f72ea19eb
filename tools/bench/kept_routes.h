#pragma once

#include <vector>

#include "kernels/device/device.h"

namespace reprise {

/// Lets any of a step's launches be replayed alone. A mixture's products find their rows through a
/// table in the arena, which later layers overwrite. Here each layer gets a table of its own.
class KeptRoutes {
 public:
  /// Changes the launches of a step that has just run, and runs a mixture's once more.
  KeptRoutes(Device& device, std::vector<Launch>& launches);

  /// Means over the layers. They are 0 for a dense model.
  struct Spread {
    double touched_experts = 0;
    /// The rows of a layer's busiest expert, over the mean of those that it touches.
    double busiest_to_mean = 0;
  };
  Spread spread() const;

 private:
  Device& device_;
  std::vector<Buffer> tables_;
};

}  // namespace reprise
