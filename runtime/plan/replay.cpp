#include "runtime/plan/replay.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/support/format.h"
#include "runtime/executor/packer.h"
#include "runtime/plan/merge.h"
#include "runtime/plan/schedule.h"
#include "runtime/support/log.h"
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

std::vector<PlanOutcome> PlanPlayer::replay(std::span<const BoundPlan> plans) {
  std::vector<PlanOutcome> outcomes;
  while (!plans.empty()) {
    // The plans after one that computes a head wait for it, and mount it.
    const auto first =
        std::ranges::find_if(plans, [&](const BoundPlan& bound) { return leaves_a_head(bound); });
    const auto batch = plans.first(std::min<size_t>(first - plans.begin() + 1, plans.size()));
    plans = plans.subspan(batch.size());
    try {
      if (batch.size() > 1) {
        std::ranges::move(replay_together(batch), std::back_inserter(outcomes));
        continue;
      }
    } catch (const Error& error) {
      log_debug(text("a batch is replayed plan by plan: {}", error.what()));
    }
    for (const BoundPlan& bound : batch) outcomes.push_back(replay_alone(bound));
  }
  return outcomes;
}

PlanOutcome PlanPlayer::replay(Plan plan) {
  PlanOutcome outcome = replay_alone({std::move(plan)});
  if (outcome.error) throw Error(*outcome.error);
  return outcome;
}

bool PlanPlayer::leaves_a_head(const BoundPlan& bound) const {
  for (int32_t node = 0; cache_ != nullptr && node < std::ssize(bound.plan.nodes); ++node) {
    if (!bound.plan.nodes[node].is_head) continue;
    const std::vector<TokenId> head = tokens_between(bound.plan, kNoNode, node);
    if (cache_->matched(bound.cache_salt, head) + 1 < std::ssize(head)) return true;
  }
  return false;
}

PlanOutcome PlanPlayer::replay_alone(const BoundPlan& bound) {
  try {
    try {
      return std::move(replay_together({&bound, 1})[0]);
    } catch (const OutOfMemory&) {
      // The tree's checkpoints do not fit, but one sequence always does.
      if (cache_ != nullptr) cache_->clear();
      return std::move(PlanPlayer(executor_).replay_together({{{share_nothing(bound.plan)}}})[0]);
    }
  } catch (const Error& error) {
    return {.error = error.what()};
  }
}

std::vector<PlanOutcome> PlanPlayer::replay_together(std::span<const BoundPlan> plans) {
  const TraceSpan span("replay");
  Stretches batch(executor_.geometry(), executor_.context(), cache_);
  for (const auto& [plan, salt] : plans) batch.add(plan, salt);
  if (cache_ != nullptr) cache_->settle();

  std::vector<Delivery> deliveries;
  try {
    schedule(
        batch.all(), executor_.limits(),
        [&](const Wave& wave) {
          deliveries.push_back(
              {executor_.queue(wave.runs, {.draws = false}), wave.logprobs, wave.hidden});
        },
        [&] { return cache_ != nullptr && (cache_->give_way() || batch.drop_keepsakes()); });
  } catch (const Error&) {
    executor_.finish();
    throw;
  }
  executor_.finish();
  for (const Delivery& delivery : deliveries) delivery.deliver(executor_.geometry().hidden);
  batch.deposit();
  std::vector<PlanOutcome> outcomes(plans.size());
  for (size_t i = 0; i < outcomes.size(); ++i) outcomes[i] = batch.outcome(i);
  return outcomes;
}

PlanCosts costs_of(const Plan& plan, const Geometry& geometry, const StepLimits& limits,
                   int32_t context) {
  Heap heap(BlockLayout(geometry), Heap::kMaxBytes);
  Stretches stretches(geometry, context, nullptr);
  stretches.add(plan);
  PlanCosts costs{stretches.outcome(0)};
  const auto count = [&](const Wave& wave) {
    PackedStep step = pack(wave.runs, heap, geometry, limits, context);
    step.commit();
    ++costs.steps;
    costs.splices += std::ranges::count(step.plan.splices, 0, &KvSplice::first_row);
  };
  schedule(stretches.all(), limits, count, [] { return false; });
  std::vector<bool> is_in_head(plan.nodes.size());
  for (size_t i = plan.nodes.size(); i-- > 0;) {
    if (!plan.nodes[i].is_head && !is_in_head[i]) continue;
    costs.head_tokens += std::ssize(plan.nodes[i].piece.tokens);
    if (plan.nodes[i].parent != kNoNode) is_in_head[plan.nodes[i].parent] = true;
  }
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
