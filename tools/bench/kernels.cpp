// Where a step's time goes. The launches of one kind and shape are replayed as a graph of their
// own, so each reads another layer's weights and overlaps its neighbours as it does in a step.

#include <algorithm>

#include <nlohmann/json.hpp>

#include "kernels/linear/linear.h"
#include "kernels/support/format.h"
#include "tools/bench/benchmarks.h"
#include "tools/bench/kept_routes.h"
#include "tools/seeded_tokens.h"

namespace reprise {
namespace {

struct Group {
  std::string name;
  std::vector<Launch> launches;
  /// In the step.
  size_t last_index = 0;
};

std::vector<Group> groups_of(std::span<const Launch> step) {
  std::vector<Group> groups;
  std::string stage;
  for (size_t i = 0; i < step.size(); ++i) {
    if (step[i].name() == "gather") stage = "head ";
    std::string name = stage + std::string(step[i].name());
    if (const auto* product = step[i].as<LinearArgs>()) {
      if (product->is_grouped()) name += text(" {} x", product->groups.count);
      name += text(" {} x {}", product->weight.rows, product->weight.columns);
    }
    auto group = std::ranges::find(groups, name, &Group::name);
    if (group == groups.end()) group = groups.insert(group, {name});
    group->launches.push_back(step[i]);
    group->last_index = i;
  }
  return groups;
}

void profile(const Bench& bench, Executor& executor, std::span<const Run> runs, const char* step) {
  Device& device = *bench.model.device;
  std::vector<Launch> launches = executor.launches_of(runs);
  const KeptRoutes routes(device, launches);
  const auto tokens = static_cast<int32_t>(runs.size() * runs[0].tokens.size());
  if (!bench.command.json) bench.report({}, text("{}, {} tokens", step, grouped(tokens)));
  if (const auto [touched, busiest] = routes.spread(); touched > 0) {
    bench.report(
        {{"step", step},
         {"tokens", tokens},
         {"touched_experts", touched},
         {"busiest_to_mean", busiest}},
        text("  a layer touches {:.1f} experts; the busiest has {:.2f} times their mean rows",
             touched, busiest));
  }
  for (const auto& [name, own, last_index] : groups_of(launches)) {
    // Other operations share the arena, so its inputs are made anew.
    for (size_t i = 0; i < last_index; ++i) device.launch(launches[i]);
    const double all_ms = time_graph(device, *device.capture(own), bench.repeats_or(3));
    const double each_us = 1000 * all_ms / static_cast<double>(own.size());
    bench.report(
        {{"step", step},
         {"tokens", tokens},
         {"kernel", name},
         {"launches", own.size()},
         {"each_us", each_us},
         {"all_ms", all_ms}},
        text("  {:<28}{:>4} x {:>8.1f} us = {:>8.3f} ms", name, own.size(), each_us, all_ms));
  }
}

}  // namespace

void bench_kernels(const Bench& bench) {
  constexpr int32_t kDecodeContext = 1000;
  // See Executor::launches_of.
  constexpr int32_t kMostSequences = 64;
  const auto& [command, model] = bench;
  const int32_t usual = model.device->kind() == DeviceKind::kCuda ? kGpuStepRows : kCpuStepRows;
  const std::vector<int32_t> lengths = command.tokens.empty() ? std::vector{usual} : command.tokens;
  ExecutorOptions options = command.engine.executor();
  if (options.step_rows != 0 || options.context != 0)
    fail("bench kernels takes --step-rows and --context from --tokens");
  if (options.runs > kMostSequences)
    fail("--parallel is {}; bench kernels takes up to {}", options.runs, kMostSequences);
  options.step_rows = std::max({std::ranges::max(lengths), options.runs, kDecodeContext});
  options.context = std::min(options.step_rows + 1, model.program.geometry().max_positions);
  Session session = bench.cold_session(options);
  Executor& executor = session.executor();
  const std::vector<TokenId> prompt =
      seeded_tokens(0, options.step_rows, executor.geometry().vocabulary);

  for (const int32_t length : lengths) {
    const Run run{.tokens = std::span(prompt).first(length), .reads = {{.position = length - 1}}};
    profile(bench, executor, {&run, 1}, "prefill");
  }
  std::vector<Prefix> slots(options.runs);
  std::vector<Run> runs;
  for (Prefix& slot : slots) {
    const Run run{.tokens = std::span(prompt).first(kDecodeContext), .slot = &slot};
    executor.step({&run, 1});
    runs.push_back({.parent = &slot,
                    .tokens = std::span(prompt).subspan(runs.size(), 1),
                    .slot = &slot,
                    .reads = {{.position = kDecodeContext}}});
  }
  profile(bench, executor, runs, "decode");
}

}  // namespace reprise
