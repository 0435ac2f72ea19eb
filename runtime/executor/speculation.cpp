#include "runtime/executor/speculation.h"

#include "kernels/device/device.h"
#include "kernels/step/step_plan.h"
#include "kernels/support/error.h"
#include "runtime/program/costs.h"

namespace reprise {
namespace {

static_assert(kMaxSpec <= kRowChainRows);

// Rounded from the times of steps with one row and with many.
constexpr double kGpuRowCost = 1.0 / 128;
constexpr double kCpuRowCost = 1.0 / 12;

double weight_bytes(const std::vector<OperationCost>& costs, int32_t rows = 1) {
  double bytes = 0;
  for (const OperationCost& cost : costs) bytes += cost.weight_bytes_for(rows);
  return bytes;
}

}  // namespace

Speculation speculation_of(DeviceKind device, const Program& program, int32_t spec,
                           DrafterKind drafter) {
  if (spec < 2) return {};
  const bool has_drafter = program.geometry().has_drafter;
  if (drafter == DrafterKind::kMtp && !has_drafter)
    throw Error(
        "‹drafter› mtp needs a checkpoint with an MTP layer, or a program compiled from one with "
        "‹spec›");
  const std::vector<OperationCost> costs = costs_of(program);
  // In a mixture each draft also brings experts of its own.
  const double for_experts = (weight_bytes(costs, spec) / weight_bytes(costs) - 1) / (spec - 1);
  return {.most_drafts = spec - 1,
          .uses_drafter = has_drafter && drafter != DrafterKind::kLookup,
          .uses_lookup = drafter != DrafterKind::kMtp,
          .row_cost = (device == DeviceKind::kCuda ? kGpuRowCost : kCpuRowCost) + for_experts,
          .pass_cost = weight_bytes(drafter_costs_of(program)) / weight_bytes(costs)};
}

}  // namespace reprise
