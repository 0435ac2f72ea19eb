#pragma once

#include "kernels/step/step_plan.h"
#include "runtime/executor/run.h"

namespace reprise {

/// The steps of the model's drafter that come before `plan`, the packed form of `runs`. Pass k has
/// row k of each run that wants more than k drafts. It leaves its KV and its hidden row in that
/// row's own blocks, which the verifying step then overwrites.
std::vector<StepPlan> draft_passes(const StepPlan& plan, std::span<const Run> runs,
                                   const StepLimits& limits);

}  // namespace reprise
