#include "tools/verify/probe.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/support/format.h"
#include "tools/seeded_tokens.h"

namespace reprise {

Probe::Probe(const LoadedModel& model, ColdRun& cold, int32_t step_rows, Tally& tally,
             const ExecutorOptions& placement)
    : device_(*model.device),
      executor_(device_, model.program, model.weights,
                {.step_rows = step_rows,
                 .runs = kRuns,
                 .context = static_cast<int32_t>(cold.tokens.size()),
                 .sequences = kRuns,
                 .kv_resident = placement.kv_resident,
                 .expert_cache = placement.expert_cache}),
      cold_(cold),
      others_(seeded_tokens(1, executor_.context(), geometry().vocabulary)),
      tally_(tally) {
  if (!model.adapters) return;
  for (const std::string& name : model.adapters->names())
    adapters_.push_back(model.adapters->find(name));
}

Run Probe::own(int32_t start, int32_t end) const {
  Run run{.tokens = std::span(cold_.tokens).subspan(start, end - start),
          .images = cold_.images,
          .adapter = cold_.adapter};
  for (int32_t position = start; position < end; ++position) {
    if (cold_.logits.contains(position)) run.reads.push_back({.position = position});
  }
  return run;
}

Run Probe::other(int32_t start, int32_t end) const {
  return {.tokens = std::span(others_).subspan(start, end - start),
          .reads = {{.position = end - 1}},
          .adapter = adapters_[++next_adapter_ % adapters_.size()]};
}

Run Probe::onto(Prefix& slot, Run run) {
  run.parent = run.slot = &slot;
  return run;
}

Run Probe::quiet(Run run) {
  run.reads.clear();
  return run;
}

void Probe::step(const std::vector<Run>& runs, bool eager) {
  const size_t vocabulary = geometry().vocabulary;
  size_t reads = 0;
  for (const Run& run : runs) reads += run.reads.size();
  logits_.assign(reads * vocabulary, NAN);
  const auto taken = [&] { return device_.allocations() + device_.captures(); };
  const int64_t taken_before = taken();
  executor_.step(runs, {eager, logits_.data()});
  if (taken() != taken_before) fail("a step allocated device memory or captured a graph");

  std::span<const float> rows = logits_;
  for (const Run& run : runs) {
    for (const Read& read : run.reads) {
      compare(run, read.position, rows.first(vocabulary));
      rows = rows.subspan(vocabulary);
    }
  }
}

void Probe::compare(const Run& run, int32_t position, std::span<const float> logits) {
  const std::span<const TokenId> tokens = cold_.tokens;
  if (std::less()(run.tokens.data(), tokens.data()) ||
      std::less()(&tokens.back(), run.tokens.data())) {
    return;
  }
  std::vector<float>& cold = cold_.logits.at(position);
  if (cold.empty()) {
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
      fail("the cold run's logits at position {} are not finite", grouped(position));
    }
    cold.assign(logits.begin(), logits.end());
    return;
  }
  // The executor has refused any read outside the run, so the run did begin there.
  const int64_t start = run.tokens.data() - tokens.data();
  if (position == run.reads.front().position) tally_.reused_tokens += start;
  ++tally_.rows;
  if (std::ranges::equal(std::as_bytes(logits), std::as_bytes(std::span(cold)))) return;
  if (tally_.differing++ > 0) return;
  tally_.first_difference = text("position {}, in a run of {} tokens after {}", grouped(position),
                                 grouped(std::ssize(run.tokens)), grouped(start));
}

}  // namespace reprise
