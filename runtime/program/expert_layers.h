#pragma once

#include <cstdint>
#include <vector>

namespace reprise {

class Program;

/// The layers of a mixture, as a cache of experts sees them.
struct ExpertLayers {
  /// It has no layers unless all are alike: with one number of experts, and with weights that only
  /// their own grouped products read, before the next layer begins.
  explicit ExpertLayers(const Program& program);

  /// In each layer.
  int32_t experts = 0;
  /// For each layer, the weights of its products in order. The drafter's layer is the last.
  std::vector<std::vector<uint32_t>> weights;
};

}  // namespace reprise
