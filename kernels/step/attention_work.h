#pragma once

#include "kernels/step/step_plan.h"

namespace reprise {

/// A step's attention, cut up for a GPU. No way of cutting it changes a bit.
struct AttentionWork {
  /// Longest first, so that the chip ends on short tiles.
  std::vector<AttentionTile> tiles;
  std::vector<AttentionSplit> splits;
  std::vector<SharedQuery> sharers;
};

/// Long runs become tiles, and short ones a split for each segment. Where many short runs have
/// whole segments in common, tiles read each of those once for all of them.
AttentionWork cut_attention(const StepPlan& plan, const StepLimits& limits);

}  // namespace reprise
