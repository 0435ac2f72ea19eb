#pragma once

#include <chrono>
#include <vector>

#include "runtime/session/session.h"
#include "runtime/support/json.h"
#include "tools/commands.h"

namespace reprise {

inline constexpr int32_t kWarmUps = 2;

/// One run of `reprise bench`.
struct Bench {
  const BenchCommand& command;
  const LoadedModel& model;

  int32_t repeats_or(int32_t usual) const { return command.repeats != 0 ? command.repeats : usual; }
  /// A session without a cache, whose executor a benchmark may step by itself.
  Session cold_session(const ExecutorOptions& options) const {
    return {model, {.executor = options, .cache = {.is_on = false}}};
  }
  /// Prints `line`, or with --json the figures, with the device and the kind of weights.
  void report(const OrderedJson& figures, const std::string& line) const;
};

/// The milliseconds of each call after the warm-ups, in ascending order.
std::vector<double> time_calls(int32_t warm_ups, int32_t repeats,
                               const std::function<void()>& work);
/// The milliseconds of one replay.
double time_graph(Device& device, Graph& graph, int32_t repeats);

void bench_calibrate(const Bench& bench);
void bench_predict(const Bench& bench);
/// Reads a prompt into an empty slot, and returns the token after it.
TokenId prefill(Executor& executor, std::span<const TokenId> prompt, Prefix& slot);

void bench_steps(const Bench& bench);
void bench_kernels(const Bench& bench);
void bench_tree(const Bench& bench);
void bench_ledger(const Bench& bench);
void bench_agent(const Bench& bench);
void bench_cache(const Bench& bench);
void bench_disk(const Bench& bench);
void bench_experts(const Bench& bench);
void bench_images(const Bench& bench);
void bench_remote(const Bench& bench);
void bench_spec(const Bench& bench);
void bench_kv(const Bench& bench);
void bench_serve(const Bench& bench);

}  // namespace reprise
