#include "runtime/plan/replay.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/support/format.h"
#include "runtime/executor/packer.h"
#include "runtime/plan/schedule.h"
#include "runtime/support/trace.h"

namespace reprise {
namespace {

/// A queued step's results, and where they go once they have arrived.
struct Delivery {
  StepResults results;
  std::vector<float*> logprobs;
  std::vector<float*> hidden;

  void deliver(int32_t width) const {
    for (size_t i = 0; i < logprobs.size(); ++i) *logprobs[i] = checked(results.target_logprobs[i]);
    for (size_t i = 0; i < hidden.size(); ++i) {
      std::ranges::transform(results.hidden.subspan(i * width, width), hidden[i],
                             [](Bf16 value) { return checked(to_float(value)); });
    }
  }

  static float checked(float value) {
    if (!std::isfinite(value))
      fail("the model's results are not finite; its weights may be damaged");
    return value;
  }
};

}  // namespace

void PlanPlayer::add(const Plan& plan) {
  if (!batch_) batch_.emplace(executor_.geometry(), executor_.context(), heads_);
  batch_->add(plan);
  ++plans_;
}

std::vector<PlanOutcome> PlanPlayer::replay() {
  const TraceSpan span("replay");
  if (!batch_) return {};
  const Stretches batch = std::move(*batch_);
  batch_.reset();
  std::vector<PlanOutcome> outcomes(std::exchange(plans_, 0));

  std::vector<Delivery> deliveries;
  Heads made;
  try {
    made = schedule(batch.all(), executor_.limits(), [&](const Wave& wave) {
      deliveries.push_back(
          {executor_.queue(wave.runs, {.draws = false}), wave.logprobs, wave.hidden});
    });
  } catch (const Error&) {
    executor_.finish();
    throw;
  }
  executor_.finish();
  for (const Delivery& delivery : deliveries) delivery.deliver(executor_.geometry().hidden);
  heads_.merge(made);
  for (size_t i = 0; i < outcomes.size(); ++i) outcomes[i] = batch.outcome(i);
  return outcomes;
}

PlanOutcome PlanPlayer::replay(const Plan& plan) {
  add(plan);
  return std::move(replay().back());
}

PlanCosts costs_of(const Plan& plan, const Geometry& geometry, const StepLimits& limits) {
  Heap heap(BlockLayout(geometry), Heap::kMaxBytes);
  const Heads none;
  Stretches stretches(geometry, geometry.max_positions, none);
  stretches.add(plan);
  PlanCosts costs{stretches.outcome(0)};
  const Heads heads = schedule(stretches.all(), limits, [&](const Wave& wave) {
    PackedStep step = pack(wave.runs, heap, geometry, limits, geometry.max_positions);
    step.commit();
    ++costs.steps;
    costs.splices += std::ranges::count(step.plan.splices, 0, &KvSplice::first_row);
  });
  for (const auto& [tokens, prefix] : heads) costs.head_tokens += prefix.length;
  if (geometry.gdn_layers > 0) {
    costs.handoffs = std::ranges::count_if(stretches.all(), [](const Stretch& stretch) {
      return stretch.start > 0 && !stretch.tokens.empty();
    });
  }
  costs.peak_kv_bytes = heap.peak_kv_bytes();
  costs.peak_recurrent_bytes = heap.peak_recurrent_bytes();
  return costs;
}

}  // namespace reprise
