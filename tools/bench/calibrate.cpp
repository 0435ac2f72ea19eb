// Measures the rates of a profile. The kernels give the rates that are nearly constant. Products
// and attention have one for each size of step, taken from whole steps, so that what kernels gain
// and lose beside each other is in them.

#include <algorithm>
#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "kernels/device/cpu/host.h"
#include "kernels/step/step_plan.h"
#include "kernels/support/format.h"
#include "runtime/executor/bucket_graphs.h"
#include "runtime/program/costs.h"
#include "runtime/program/mixers.h"
#include "runtime/support/files.h"
#include "runtime/support/log.h"
#include "tools/bench/kept_routes.h"
#include "tools/bench/session.h"
#include "tools/bench/trial_folder.h"
#include "tools/output.h"
#include "tools/simulate/cost_model.h"

namespace reprise {
namespace {

using namespace simulate;

/// Within a chunk, as most mounts are.
constexpr int32_t kShallow = kChunkRows + kChunkRows / 2;
/// Stands for work that a model lacks, or that is lost in the noise.
constexpr double kEndlessRate = 1e9;
constexpr double kLeastMs = 1e-4;

double rate_or_endless(double rate) {
  return rate > 0 ? std::min(rate, kEndlessRate) : kEndlessRate;
}

// Tile shapes change between buckets, so both ends of each are taken. Between them time is linear.
std::set<int32_t> row_counts(int32_t most) {
  std::set<int32_t> counts = {1, std::min(kRowChainRows / 2, most)};
  for (const int32_t bucket : buckets_up_to(most))
    counts.insert({bucket, std::min(bucket + 1, most)});
  return counts;
}

/// Replaces each stretch that falls by its mean.
void make_rising(std::vector<double>& values) {
  for (auto last = values.begin(); last != values.end(); ++last) {
    auto first = last;
    double sum = *last;
    const auto mean = [&] { return sum / static_cast<double>(last - first + 1); };
    while (first != values.begin() && *(first - 1) > mean()) sum += *--first;
    std::fill(first, last + 1, mean());
  }
}

class Calibration {
 public:
  explicit Calibration(const Bench& bench)
      : bench_(bench),
        device_(*bench.model.device),
        work_(bench.model.program),
        repeats_(bench.repeats_or(3)) {
    const bool is_gpu = device_.kind() == DeviceKind::kCuda;
    const int32_t usual_depth =
        std::min(is_gpu ? 16384 : 2048, bench.model.program.geometry().max_positions / 2);
    depth_ = kShallow + (bench.command.tokens.empty() ? usual_depth : bench.command.tokens[0]);
    profile_ = {
        .device = device_.description(),
        .kind = device_.kind(),
        .is_calibrated = true,
        .origin = text("Measured by reprise bench calibrate on {}, with {} weights.",
                       (std::filesystem::path(bench.command.engine.model) / "")
                           .parent_path()
                           .filename()
                           .string(),
                       bench.model.kind_of_weights()),
        .weights = matrix_encodings_of(bench.model.program),
        .kv = std::string(name_of(mixers_of(bench.model.program).attention.kv)),
        .device_bytes = device_.available_bytes() + device_weight_bytes_of(bench.model.program),
        .host_bytes = cpu::usable_memory()};
  }

  Profile run() {
    measure_steps();
    measure_memory_tiers();
    if (!bench_.command.engine.cache.folder.empty()) measure_disk();
    return profile_;
  }

 private:
  /// Milliseconds by rows.
  using Times = std::map<int32_t, double>;

  void measure_steps() {
    ExecutorOptions options = bench_.command.engine.executor();
    const int32_t usual_rows = device_.kind() == DeviceKind::kCuda ? kGpuStepRows : kCpuStepRows;
    options.context = std::min(depth_ + (options.step_rows != 0 ? options.step_rows : usual_rows),
                               bench_.model.program.geometry().max_positions);
    if (options.context <= depth_)
      fail("--tokens leaves no room for a step in the model's context");
    // The two prefixes stay while a third sequence runs.
    options.sequences = 3;
    Session session = bench_.cold_session(options);
    Executor& executor = session.executor();
    tokens_ = seeded_tokens(0, options.context, executor.geometry().vocabulary);
    const int32_t most = std::min(executor.limits().rows, options.context - depth_);
    const Prefix shallow = checkpoint_at(executor, kShallow);
    const Prefix deep = checkpoint_at(executor, depth_);

    Times near;
    Times far;
    // In rounds, so that every size meets the card as warm as it is in service.
    for (int32_t round = 0; round < repeats_; ++round) {
      log_info(text("timing steps, round {} of {}", round + 1, repeats_));
      for (const int32_t rows : row_counts(most)) {
        note_step(near, executor, shallow, rows);
        note_step(far, executor, deep, rows);
      }
    }
    measure_kernels(executor, most, near.at(1));
    fit_rates(near, far);
  }

  Prefix checkpoint_at(Executor& executor, int32_t length) const {
    Prefix checkpoint;
    for (Prefix slot; slot.length < length;) {
      const int32_t rows = std::min(length - slot.length, executor.limits().rows);
      const Run run{.parent = &slot,
                    .tokens = std::span(tokens_).subspan(slot.length, rows),
                    .slot = &slot,
                    .checkpoints = {{slot.length + rows, &checkpoint}}};
      executor.step({&run, 1});
    }
    return checkpoint;
  }

  Run run_after(const Prefix& parent, int32_t rows) const {
    return {.parent = &parent,
            .tokens = std::span(tokens_).subspan(parent.length, rows),
            .reads = {{.position = parent.length + rows - 1}}};
  }

  // Whatever else the host does only adds time, so the quickest counts.
  void note_step(Times& times, Executor& executor, const Prefix& parent, int32_t rows) const {
    Prefix slot;
    Run run = run_after(parent, rows);
    run.slot = &slot;
    const double time = time_calls(0, 1, [&] { executor.step({&run, 1}); })[0];
    double& quickest = times.try_emplace(rows, time).first->second;
    quickest = std::min(quickest, time);
  }

  void measure_kernels(Executor& executor, int32_t most, double one_row_ms) {
    const Prefix empty;
    const auto time_of = [&](int32_t rows, const auto& is_wanted) {
      const Run run = run_after(empty, rows);
      std::vector<Launch> launches = executor.launches_of({&run, 1});
      const KeptRoutes routes(device_, launches);
      std::erase_if(launches, std::not_fn(is_wanted));
      if (launches.empty()) return kLeastMs;
      return std::max(time_graph(device_, *device_.capture(launches), repeats_), kLeastMs);
    };
    const double read_ms = time_of(1, [](const Launch& it) { return it.name() == "linear"; });
    const double scan_ms = time_of(most, [](const Launch& it) { return it.name() == "gdn_scan"; });
    const double other_ms = time_of(most, [](const Launch& it) {
      return it.name() == "norm" || it.name() == "gated_norm" || it.name() == "gdn_conv" ||
             it.name() == "rope_append";
    });
    profile_.weight_gb_per_second = rate_or_endless(at_gb_per_second(
        work_.trunk_weight_bytes + work_.head_weight_bytes, std::min(read_ms, one_row_ms)));
    profile_.scan_tflops = rate_or_endless(at_tflops(work_.scan_flops * most, scan_ms));
    profile_.activation_gb_per_second =
        rate_or_endless(at_gb_per_second(work_.activation_bytes * most, other_ms));
  }

  void fit_rates(const Times& near, const Times& far) {
    std::vector<double> for_depth;
    for (const auto& [rows, time] : near) for_depth.push_back(far.at(rows) - time);
    // Each is the difference of two noisy times, and more rows never take less.
    make_rising(for_depth);
    for (size_t i = 0; const auto& [rows, time] : near) {
      const double flops =
          work_.attention_flops(depth_, rows) - work_.attention_flops(kShallow, rows);
      profile_.attention.points.push_back(
          {rows, rate_or_endless(at_tflops(flops, std::max(for_depth[i++], kLeastMs)))});
    }
    // The products get what the other parts leave of a step. Where they are free, it is all theirs.
    profile_.products.points = {{1, kEndlessRate}};
    const auto unexplained = [&](int32_t rows) {
      return std::max(near.at(rows) - CostModel(work_, profile_, rows).step(kShallow, rows).total(),
                      0.0);
    };
    profile_.operation_us = 1000 * unexplained(1) / static_cast<double>(work_.operations);
    const auto read_ms = [&](int32_t rows) {
      return at_gb_per_second(work_.trunk_weight_bytes_for(rows), profile_.weight_gb_per_second);
    };
    RateByRows products;
    for (const auto& [rows, time] : near)
      products.points.push_back(
          {rows, at_tflops(work_.product_flops * rows, read_ms(rows) + unexplained(rows))});
    profile_.products = std::move(products);
  }

  /// The quickest of several mounts of the deep prefix, each after `prepare`.
  double time_mount(PrefixCache& cache, Tier tier, const std::function<void()>& prepare) const {
    double quickest = INFINITY;
    for (int32_t i = 0; i < repeats_; ++i) {
      prepare();
      device_.synchronize();
      const auto start = std::chrono::steady_clock::now();
      const Mount mount =
          cache.mount({.tokens = std::span(tokens_).first(depth_ + 1), .limit = depth_});
      cache.settle();
      device_.synchronize();
      quickest = std::min(quickest, milliseconds_since(start));
      if (mount.hit.position != depth_ || mount.hit.tier != tier)
        fail("{} tokens did not come from the tier '{}'; try fewer --tokens", grouped(depth_),
             name_of(tier));
    }
    return std::max(quickest, kLeastMs);
  }

  CacheOptions cache_for_one_prompt() const {
    const StateLayout& layout = bench_.model.program.geometry().state;
    const uint64_t bytes = 2 * layout.heap_bytes(1, depth_ + 1);
    return {.device_bytes = bytes, .ram_bytes = bytes, .ladder = {.every = 0, .tail = 0}};
  }

  void read_deep_prefix(BenchSession& session) const {
    session.cached({.prompt = {tokens_.begin(), tokens_.begin() + depth_ + 1}, .max_tokens = 1});
  }

  double rate_of_mount(double milliseconds) const {
    return at_gb_per_second(static_cast<double>(work_.bytes_of_hit(depth_)), milliseconds);
  }

  void measure_memory_tiers() {
    BenchSession session(bench_, depth_ + 2, cache_for_one_prompt());
    PrefixCache& cache = *session.cache();
    read_deep_prefix(session);
    profile_.lookup_ns_per_token = 1e6 * time_mount(cache, Tier::kDevice, [] {}) / depth_;
    profile_.ram_gb_per_second = rate_of_mount(time_mount(cache, Tier::kRam, [&] {
      while (cache.give_way()) device_.synchronize();
    }));
  }

  void measure_disk() {
    const TrialFolder trial(bench_);
    CacheOptions options = cache_for_one_prompt();
    options.folder = trial.options.folder;
    options.always_restores = true;
    BenchSession session(bench_, depth_ + 2, options);
    PrefixCache& cache = *session.cache();
    read_deep_prefix(session);
    profile_.disk_gb_per_second = rate_of_mount(time_mount(cache, Tier::kDisk, [&] {
      cache.clear();
      trial.leave_the_page_cache();
    }));
  }

  const Bench& bench_;
  Device& device_;
  Workload work_;
  int32_t repeats_;
  /// Steps are timed after kShallow tokens, and after this many.
  int32_t depth_ = 0;
  Tokens tokens_;
  Profile profile_;
};

}  // namespace

void bench_calibrate(const Bench& bench) {
  const OrderedJson profile = to_json(Calibration(bench).run());
  const std::string file =
      profile.dump(2, ' ', false, OrderedJson::error_handler_t::replace) + '\n';
  if (bench.command.output.empty()) return print(bench.command.json ? as_line(profile) : file);
  replace_file(bench.command.output, file);
  bench.report(profile, text("wrote {}", bench.command.output.string()));
}

}  // namespace reprise
