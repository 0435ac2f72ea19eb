// Times whole steps on the host's clock: packing, the graphs, the draw and the wait for its result.

#include <algorithm>
#include <chrono>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/support/json.h"
#include "tools/commands.h"
#include "tools/loaded_model.h"
#include "tools/output.h"
#include "tools/seeded_tokens.h"

namespace reprise {
namespace {

constexpr int32_t kWarmUps = 2;

template <typename Work>
std::vector<double> sorted_milliseconds(int32_t repeats, const Work& work) {
  std::vector<double> times;
  for (int32_t i = 0; i < kWarmUps + repeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double, std::milli> elapsed =
        std::chrono::steady_clock::now() - start;
    if (i >= kWarmUps) times.push_back(elapsed.count());
  }
  std::ranges::sort(times);
  return times;
}

/// Reads a prompt into an empty slot, and returns the token after it.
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

std::vector<double> time_prefill(Executor& executor, int32_t tokens, int32_t repeats) {
  const std::vector<TokenId> prompt = seeded_tokens(0, tokens, executor.geometry().vocabulary);
  return sorted_milliseconds(repeats, [&] {
    Prefix slot;
    prefill(executor, prompt, slot);
  });
}

std::vector<double> time_decode(Executor& executor, int32_t tokens, int32_t repeats) {
  const int32_t sequences = executor.limits().runs;
  std::vector<Prefix> slots(sequences);
  std::vector<TokenId> next(sequences);
  for (int32_t i = 0; i < sequences; ++i) {
    next[i] = prefill(executor, seeded_tokens(i, tokens, executor.geometry().vocabulary), slots[i]);
  }
  return sorted_milliseconds(repeats, [&] {
    std::vector<Run> runs;
    runs.reserve(sequences);
    for (int32_t i = 0; i < sequences; ++i) {
      runs.push_back({.parent = &slots[i],
                      .tokens = {&next[i], 1},
                      .slot = &slots[i],
                      .reads = {{.position = slots[i].length}}});
    }
    const StepResults results = executor.step(runs);
    for (int32_t i = 0; i < sequences; ++i) next[i] = results.reads[i].sampled.token;
  });
}

}  // namespace

int execute(const BenchCommand& command) {
  const bool decodes = command.name == "decode";
  const int32_t repeats = command.repeats != 0 ? command.repeats : (decodes ? 128 : 5);
  const LoadedModel model(find_model(command.engine, {.config = true, .weights = true}),
                          command.engine.device);
  const int32_t usual = decodes ? 1000 : (model.device->kind() == DeviceKind::kCuda ? 8192 : 512);
  const std::vector<int32_t> lengths = command.tokens.empty() ? std::vector{usual} : command.tokens;
  ExecutorOptions options = command.engine.executor();
  if (options.context == 0) {
    options.context = std::ranges::max(lengths) + (decodes ? kWarmUps + repeats : 0);
  }
  Executor executor(*model.device, model.program, model.weights, options);

  const std::string device = model.device->description();
  const char* weights = model.has_random_weights() ? "random" : "trained";
  const int32_t sequences = decodes ? executor.limits().runs : 1;
  if (!command.json) print(text("{}, {} weights\n", device, weights));
  for (const int32_t tokens : lengths) {
    const std::vector<double> times =
        (decodes ? time_decode : time_prefill)(executor, tokens, repeats);
    const double median = times[times.size() / 2];
    const double rate = 1000 * (decodes ? sequences : tokens) / median;
    if (command.json) {
      print(OrderedJson{{"benchmark", command.name},
                        {"device", device},
                        {"weights", weights},
                        {"tokens", tokens},
                        {"sequences", sequences},
                        {"repeats", repeats},
                        {"median_ms", median},
                        {"min_ms", times.front()},
                        {"max_ms", times.back()},
                        {"tokens_per_second", rate}}
                .dump() +
            '\n');
    } else {
      print(text("{} {} x {} tokens: {:.2f} ms (median of {}; {:.2f} to {:.2f}), {:.0f} tokens/s\n",
                 decodes ? "decode step after" : "prefill of", sequences, grouped(tokens), median,
                 repeats, times.front(), times.back(), rate));
    }
  }
  return 0;
}

}  // namespace reprise
