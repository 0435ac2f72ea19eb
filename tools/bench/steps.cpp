// Times whole steps on the host's clock: packing, the graphs, the draw and the wait for its result.

#include <algorithm>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "tools/bench/benchmarks.h"
#include "tools/seeded_tokens.h"

namespace reprise {
namespace {

std::vector<double> time_prefill(Executor& executor, int32_t tokens, int32_t repeats) {
  const std::vector<TokenId> prompt = seeded_tokens(0, tokens, executor.geometry().vocabulary);
  return time_calls(kWarmUps, repeats, [&] {
    Prefix slot;
    prefill(executor, prompt, slot);
  });
}

std::vector<double> time_decode(Executor& executor, int32_t tokens, int32_t repeats, bool forks,
                                const AdapterPool* pool) {
  const int32_t sequences = executor.limits().runs;
  std::vector<Prefix> slots(sequences);
  std::vector<TokenId> next(sequences);
  for (int32_t i = 0; i < sequences; ++i) {
    if (forks && i > 0) {
      slots[i] = slots[0];
      next[i] = i % executor.geometry().vocabulary;
      continue;
    }
    next[i] = prefill(executor, seeded_tokens(i, tokens, executor.geometry().vocabulary), slots[i]);
  }
  // The sequences take the adapters in turn.
  std::vector<std::shared_ptr<const Adapter>> adapters;
  for (const std::string& name : pool != nullptr ? pool->names() : std::vector<std::string>())
    adapters.push_back(pool->find(name));
  // As the engine does it: where the device runs ahead, it passes the tokens on by itself.
  bool is_ahead = false;
  const std::vector<double> times = time_calls(kWarmUps, repeats, [&] {
    std::vector<Run> runs;
    runs.reserve(sequences);
    for (int32_t i = 0; i < sequences; ++i) {
      runs.push_back({.parent = &slots[i],
                      .tokens = {&next[i], 1},
                      .slot = &slots[i],
                      .provisional = is_ahead ? 1 : 0,
                      .reads = {{.position = slots[i].length}},
                      .drawn_by = is_ahead ? i : -1,
                      .adapter = adapters.empty() ? nullptr : adapters[i % adapters.size()]});
    }
    is_ahead = executor.runs_ahead();
    const StepResults results = is_ahead ? executor.overtake(runs) : executor.step(runs);
    for (int32_t i = 0; i < sequences && !is_ahead; ++i) next[i] = results.reads[i].sampled.token;
  });
  executor.finish();
  return times;
}

}  // namespace

TokenId prefill(Executor& executor, std::span<const TokenId> prompt, Prefix& slot) {
  while (true) {
    const auto rest = prompt.subspan(slot.length);
    const auto rows = std::min<size_t>(rest.size(), executor.limits().rows);
    Run run{.parent = &slot, .tokens = rest.first(rows), .slot = &slot};
    if (rows == rest.size())
      run.reads.push_back({.position = static_cast<int32_t>(prompt.size()) - 1});
    const StepResults results = executor.step({&run, 1});
    if (!results.reads.empty()) return results.reads[0].sampled.token;
  }
}

void bench_steps(const Bench& bench) {
  const auto& [command, model] = bench;
  const bool decodes = command.name != "prefill";
  const bool forks = command.name == "branches";
  const int32_t repeats = command.repeats != 0 ? command.repeats : (decodes ? 128 : 5);
  const int32_t usual = decodes ? 1000 : (model.device->kind() == DeviceKind::kCuda ? 8192 : 512);
  const std::vector<int32_t> lengths = command.tokens.empty() ? std::vector{usual} : command.tokens;
  ExecutorOptions options = command.engine.executor();
  if (options.context == 0) {
    options.context = std::ranges::max(lengths) + (decodes ? kWarmUps + repeats : 0);
  }
  Session session = bench.cold_session(options);
  Executor& executor = session.executor();

  const int32_t sequences = decodes ? executor.limits().runs : 1;
  for (const int32_t tokens : lengths) {
    const std::vector<double> times =
        decodes ? time_decode(executor, tokens, repeats, forks, model.adapters.get())
                : time_prefill(executor, tokens, repeats);
    const double median = times[times.size() / 2];
    const double rate = 1000 * (decodes ? sequences : tokens) / median;
    bench.report(
        {{"tokens", tokens},
         {"sequences", sequences},
         {"repeats", repeats},
         {"median_ms", median},
         {"min_ms", times.front()},
         {"max_ms", times.back()},
         {"tokens_per_second", rate}},
        text("{} {} x {} tokens: {:.2f} ms (median of {}; {:.2f} to {:.2f}), {:.0f} tokens/s",
             decodes ? "decode step after" : "prefill of", sequences, grouped(tokens), median,
             repeats, times.front(), times.back(), rate));
  }
}

}  // namespace reprise
