// Replays a decode step with other routes than its own, to time the cache of experts.

#include <algorithm>
#include <numeric>
#include <random>

#include <nlohmann/json.hpp>

#include "kernels/dispatch/dispatch.h"
#include "kernels/expert_cache/expert_cache.h"
#include "kernels/route/route.h"
#include "kernels/support/format.h"
#include "models/text/model_text.h"
#include "runtime/executor/expert_room.h"
#include "runtime/support/files.h"
#include "tools/bench/benchmarks.h"
#include "tools/bench/routes.h"
#include "tools/output.h"
#include "tools/seeded_tokens.h"

namespace reprise {
namespace {

/// The rows of a decode step's bucket.
constexpr int32_t kReplayRows = 8;

/// A step's launches, whose dispatches take their experts from a buffer.
class RouteReplay {
 public:
  /// `buffer` has kMaxUsedExperts floats for each layer and each of kReplayRows.
  RouteReplay(Device& device, std::vector<Launch> launches, float* buffer, int32_t most_layers)
      : device_(device), buffer_(buffer) {
    std::vector<Launch> placing;
    for (Launch& launch : launches) {
      if (const auto* dispatch = launch.as<DispatchArgs>()) {
        DispatchArgs args = *dispatch;
        shape_ = {
            .layers = shape_.layers + 1, .experts = args.expert_count, .used = args.table.slots};
        args.experts = {buffer + (shape_.layers - 1) * shape_.used,
                        most_layers * int64_t{kMaxUsedExperts}, shape_.used};
        placing.push_back(launch = args);
      } else if (const auto* placed = launch.as<PlaceExpertsArgs>()) {
        if (placed->segments == nullptr) fail("this model's decode steps fetch all experts ahead");
        layers_.push_back(*placed);
        placing.push_back(launch);
      }
    }
    whole_ = device.capture(launches);
    placing_ = device.capture(placing);
  }

  /// It has no tokens.
  const Routes& shape() const { return shape_; }

  /// Only keeps the books.
  void place(std::span<const int32_t> experts) { replay(*placing_, experts); }
  /// Returns its milliseconds.
  double step(std::span<const int32_t> experts) { return replay(*whole_, experts); }

  ExpertCounts counts() {
    ExpertCounts counts;
    device_.download(&counts, layers_[0].work.counts, sizeof(counts));
    device_.synchronize();
    return counts;
  }

  /// A token's experts, each of which is on the device with that probability, as far as can be.
  std::vector<int32_t> draw(double hit_rate) {
    std::vector<int32_t> drawn;
    for (const PlaceExpertsArgs& layer : layers_) {
      std::vector<ExpertRecord> records(shape_.experts);
      device_.download(records.data(), layer.books.records, records.size() * sizeof(ExpertRecord));
      device_.synchronize();
      std::vector<int32_t> order(shape_.experts);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, random_);
      std::ranges::stable_partition(order, [&](int32_t i) { return records[i].place != kNoPlace; });
      const int32_t hits = std::binomial_distribution(shape_.used, hit_rate)(random_);
      drawn.insert(drawn.end(), order.begin(), order.begin() + hits);
      drawn.insert(drawn.end(), order.end() - (shape_.used - hits), order.end());
    }
    return drawn;
  }

 private:
  double replay(Graph& graph, std::span<const int32_t> experts) {
    const std::vector<float> named(experts.begin(), experts.end());
    device_.upload(buffer_, named.data(), named.size() * sizeof(float));
    device_.synchronize();
    const auto start = std::chrono::steady_clock::now();
    graph.replay();
    device_.synchronize();
    return milliseconds_since(start);
  }

  Device& device_;
  float* buffer_;
  Routes shape_;
  std::vector<PlaceExpertsArgs> layers_;
  std::unique_ptr<Graph> whole_;
  std::unique_ptr<Graph> placing_;
  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run draws the same routes
  std::mt19937_64 random_{0};
};

double rate_of(const ExpertCounts& counts) {
  return static_cast<double>(counts.hits) / static_cast<double>(counts.hits + counts.misses);
}

/// Of one copy from pinned memory, in bytes for each millisecond.
double link_rate(Device& device, uint64_t most_bytes) {
  const uint64_t bytes = std::min<uint64_t>({most_bytes, device.available_bytes(), 256 << 20});
  const Buffer from = device.allocate_staging(bytes);
  const Buffer to = device.allocate(bytes, "timing the link");
  std::fill_n(from.get(), bytes, std::byte{1});
  return static_cast<double>(bytes) / time_calls(kWarmUps, 5, [&] {
           device.upload(to.get(), from.get(), bytes);
           device.synchronize();
         })[2];
}

RouteReplay replay_of_decode(const Bench& bench, Executor& executor, int32_t length, Prefix& slot,
                             const Buffer& buffer, int32_t layers) {
  const TokenId next =
      prefill(executor, seeded_tokens(0, length, executor.geometry().vocabulary), slot);
  const Run run{
      .parent = &slot, .tokens = {&next, 1}, .slot = &slot, .reads = {{.position = slot.length}}};
  return {*bench.model.device, executor.launches_of({&run, 1}),
          reinterpret_cast<float*>(buffer.get()), layers};
}

std::vector<TokenId> tokens_to_route(const Bench& bench, int32_t count) {
  if (bench.command.text.empty())
    return seeded_tokens(1, count, bench.model.program.geometry().vocabulary);
  std::vector<TokenId> tokens =
      ModelText(bench.model.folder, {}).encode(read_text_file(bench.command.text, 16 << 20));
  if (tokens.empty()) fail("{} has no text", bench.command.text.string());
  return tokens;
}

void report_hit_rates(const Bench& bench, RouteReplay& replay, const Routes& routes, int64_t room) {
  const ExpertCounts before = replay.counts();
  for (int64_t token = 0; token < routes.tokens(); ++token) replay.place(routes.of(token));
  const double own = rate_of(replay.counts() - before);
  const double lru = routes.hit_rate_of_lru(room);
  const double fixed = routes.hit_rate_of_fixed_set(room);
  const double best = routes.best_hit_rate(room);
  bench.report({{"tokens", routes.tokens()},
                {"cached_experts", room},
                {"hit_rate", own},
                {"lru_hit_rate", lru},
                {"fixed_set_hit_rate", fixed},
                {"optimum_hit_rate", best}},
               text("{} tokens, with {} of {} experts on the device: {:.1f}% hit; LRU {:.1f}%, the "
                    "best fixed set {:.1f}%, the optimum {:.1f}%",
                    grouped(routes.tokens()), grouped(room),
                    grouped(int64_t{routes.layers} * routes.experts), 100 * own, 100 * lru,
                    100 * fixed, 100 * best));
}

}  // namespace

void bench_experts(const Bench& bench) {
  const auto& [command, model] = bench;
  const ExpertSizes sizes = expert_sizes(model.program, model.weights);
  if (sizes.layers == 0)
    fail(
        "bench experts needs a mixture whose experts are not all on the device; see "
        "--expert-cache");
  Device& device = *model.device;
  const double link = link_rate(device, sizes.bytes());
  const Buffer buffer =
      device.allocate(sizeof(float) * kReplayRows * kMaxUsedExperts * sizes.layers, "the routes");
  const int32_t length = command.tokens.empty() ? 1000 : command.tokens[0];
  const int32_t repeats = bench.repeats_or(128);
  ExecutorOptions options = command.engine.executor();
  if (options.context == 0) options.context = length + 1;
  Session session = bench.cold_session(options);
  Executor& executor = session.executor();

  Prefix slot;
  Routes routes = replay_of_decode(bench, executor, 1, slot, buffer, sizes.layers).shape();
  slot = {};
  if (!command.routes.empty()) {
    routes.read(command.routes);
  } else if (!command.hit_rate) {
    routes.record(device, executor, tokens_to_route(bench, repeats));
  }
  if (!command.record.empty()) routes.write(command.record);
  RouteReplay replay = replay_of_decode(bench, executor, length, slot, buffer, sizes.layers);
  const int64_t room = executor.expert_slots();
  if (!command.hit_rate) report_hit_rates(bench, replay, routes, room);
  // A short prompt leaves slots empty.
  for (int32_t i = 0; command.hit_rate && i < routes.experts / routes.used; ++i)
    replay.step(replay.draw(0));

  double hitting_ms = 0;
  for (int32_t i = 0; i < kWarmUps + repeats; ++i) {
    const double time = replay.step(replay.draw(1));
    hitting_ms += i < kWarmUps ? 0 : time / repeats;
  }
  const ExpertCounts before = replay.counts();
  double step_ms = 0;
  for (int32_t i = 0; i < repeats; ++i) {
    step_ms += (command.hit_rate ? replay.step(replay.draw(*command.hit_rate))
                                 : replay.step(routes.of(i % routes.tokens()))) /
               repeats;
  }
  const ExpertCounts counts = replay.counts() - before;
  const double fetched = static_cast<double>(counts.fetched_bytes) / repeats;
  const double absent = static_cast<double>(sizes.slot_bytes) / sizes.layers *
                        static_cast<double>(sizes.count() - room);
  bench.report({{"repeats", repeats},
                {"hit_rate", rate_of(counts)},
                {"mean_ms", step_ms},
                {"all_hitting_ms", hitting_ms},
                {"fetched_bytes", fetched},
                {"copy_of_misses_ms", fetched / link},
                {"copy_of_absent_ms", absent / link},
                {"link_gb_per_second", link / 1e6}},
               text("a token takes {:.2f} ms with {:.1f}% hitting (mean of {}), and {:.2f} ms with "
                    "its experts on the device\n"
                    "it fetches {:.1f} MB; at the link's {:.1f} GB/s that is {:.2f} ms, and all "
                    "absent experts are {:.0f} ms",
                    step_ms, 100 * rate_of(counts), repeats, hitting_ms, fetched / 1e6, link / 1e6,
                    fetched / link, absent / link));
}

}  // namespace reprise
