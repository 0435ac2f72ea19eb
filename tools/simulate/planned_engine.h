#pragma once

#include "models/loading/engine_options.h"
#include "tools/simulate/policies/policy.h"

namespace reprise::simulate {

/// The engine that `options` would start on the profile's device.
struct PlannedEngine {
  PlannedEngine(const Program& program, const EngineOptions& options, const Profile& profile);

  /// Puts a tier beside the engine, at the rates of the profile.
  void add_shared_tier(const CostModel& costs);

  /// With that much on the device, whatever the device has, and no other tier.
  Setting with_one_tier(uint64_t bytes) const;

  Setting setting;
  int32_t context = 0;
};

}  // namespace reprise::simulate
