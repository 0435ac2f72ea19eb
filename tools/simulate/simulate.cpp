#include <bit>
#include <set>

#include <nlohmann/json.hpp>

#include "compiler/hooks.h"
#include "kernels/device/cpu/host.h"
#include "kernels/support/format.h"
#include "models/loading/model_files.h"
#include "runtime/program/costs.h"
#include "runtime/program/mixers.h"
#include "runtime/support/files.h"
#include "tools/commands.h"
#include "tools/output.h"
#include "tools/simulate/planned_engine.h"
#include "tools/simulate/report.h"
#include "tools/simulate/traffic_reader.h"

namespace reprise {
namespace simulate {
namespace {

constexpr int32_t kReportVersion = 1;
constexpr const char* kBlockCaveat =
    "Block ids hide that a turn continues a prompt's last block, where some engines keep their "
    "only "
    "state. Compare engines with --join-turns, or on a recorded trace.";

Profile profile_for(const SimulateCommand& command) {
  const DeviceKind kind = command.engine.device.kind;
  Profile profile = find_profile(command.profile, kind);
  if (kind != DeviceKind::kAuto && kind != profile.kind)
    fail("--device conflicts with --profile {}, which is for another kind", command.profile);
  if (command.disk_gb_per_second) profile.disk_gb_per_second = command.disk_gb_per_second;
  profile.remote_gb_per_second =
      command.remote_gb_per_second.value_or(profile.remote_gb_per_second);
  profile.remote_latency_ms = command.remote_latency_ms.value_or(profile.remote_latency_ms);
  return profile;
}

// Only the shapes matter, so a config needs no weights beside it, and stands for any encoding.
ModelFiles find_shapes(EngineOptions options) {
  options.random_weights |= is_listed(std::filesystem::path(options.model) / "config.json");
  ModelFiles files = find_model(options, {.config = true, .text = true}, {kCompiler});
  files.checkpoint.random_weights |= is_listed(files.checkpoint.folder / "config.json");
  return files;
}

/// The bound is always the last.
std::vector<const PolicyKind*> policies_of(const SimulateCommand& command) {
  std::vector<const PolicyKind*> chosen;
  for (const PolicyKind& kind : kPolicies) {
    if (command.replicas > 1 && kind.basis == std::string_view(kPeerBasis)) {
      if (std::ranges::count(command.policies, kind.name) > 0)
        fail("the model of {} has no fleet; leave it out of --policies", kind.name);
      continue;
    }
    if (command.policies.empty() || kind.make == make_bound ||
        std::ranges::count(command.policies, kind.name) > 0) {
      chosen.push_back(&kind);
    }
  }
  return chosen;
}

// Halvings from a size that holds all new tokens, and a few states for each request.
std::set<int64_t> usual_sweep(const Traffic& traffic, size_t requests, const Workload& workload) {
  constexpr size_t kSizes = 8;
  constexpr int64_t kStatesEach = 4;
  uint64_t bytes = 0;
  for (const RequestIndex index : std::span(traffic.order).first(requests)) {
    const Arrival& request = traffic.requests[index];
    bytes += workload.bytes_of_hit(std::max(request.read_tokens() - request.fork, 0)) +
             kStatesEach * workload.state_bytes;
  }
  std::set<int64_t> sizes;
  for (int64_t size = std::min<int64_t>(std::bit_ceil((bytes >> 20) + 1), kMaxSweepMib);
       size > 0 && sizes.size() < kSizes; size /= 2) {
    sizes.insert(size);
  }
  return sizes;
}

/// Empty if the profile was timed on what `program` runs, or does not say.
std::string profile_caveat(const Profile& profile, const Program& program) {
  const std::string weights = matrix_encodings_of(program);
  const std::string kv(name_of(mixers_of(program).attention.kv));
  if (profile.weights.empty() || (profile.weights == weights && profile.kv == kv)) return "";
  return text(
      "The profile was timed with weights in {} and KV in {}, not {} and {}, so the times miss "
      "the difference in decoding them. reprise bench calibrate writes one that fits.",
      printable(profile.weights), printable(profile.kv), weights, kv);
}

class Simulation {
 public:
  Simulation(const SimulateCommand& command, const PlannedEngine& engine, const CostModel& costs,
             const Traffic& traffic)
      : command_(command),
        engine_(engine),
        costs_(costs),
        traffic_(traffic),
        policies_(policies_of(command)) {
    const size_t all = traffic.requests.size();
    for (const PolicyKind* policy : policies_) replays_.push_back({policy, engine.setting, all});
    const size_t swept = std::min<size_t>(command.sweep_requests, all);
    if (swept > 0) {
      sweep_ = command.sweep_mib.empty()
                   ? usual_sweep(traffic, swept, costs.workload())
                   : std::set(command.sweep_mib.begin(), command.sweep_mib.end());
    }
    for (const int64_t size : sweep_) {
      for (const PolicyKind* policy : policies_)
        replays_.push_back({policy, engine.with_one_tier(size << 20), swept});
    }
    const int32_t threads = command.engine.device.threads;
    run_all(replays_, traffic, costs, threads != 0 ? threads : cpu::usable_cores());
  }

  /// Without the lists that grow with the traffic.
  OrderedJson report() const {
    const Profile& profile = costs_.profile();
    const CacheOptions& cache = engine_.setting.cache;
    OrderedJson report = {
        {"report_version", kReportVersion},
        {"model", command_.engine.model},
        {"source", command_.requests == "-" ? "standard input" : command_.requests},
        {"profile",
         {{"device", profile.device},
          {"calibrated", profile.is_calibrated},
          {"origin", profile.origin}}},
        {"memory",
         {{"device_mib", *cache.device_bytes >> 20},
          {"ram_mib", *cache.ram_bytes >> 20},
          {"disk_mib", cache.disk_bytes.value_or(0) >> 20},
          {"context", engine_.context},
          {"step_rows", engine_.setting.limits.rows}}},
        {"options",
         {{"kv", name_of(engine_.setting.mixers.attention.kv)},
          {"weights", command_.engine.weights},
          {"parallel", command_.engine.parallel},
          {"clients", engine_.setting.clients},
          {"block_tokens", command_.block_tokens},
          {"join_turns", command_.joins_turns}}},
        {"fleet", fleet()},
        {"caveat", traffic_.has_blocks && !command_.joins_turns ? kBlockCaveat : ""},
        {"traffic", describe_traffic(traffic_)},
        {"hit_length_bins", hit_length_bins(traffic_)},
        {"sweep", sweep()},
        {"tiers", compare_tiers(costs_, engine_.context)},
        {"costliest_misses",
         {{"policy", policies_[0]->name},
          {"requests", costliest_misses(replays_[0], bound(), traffic_)}}},
        {"bad_line_count", traffic_.bad_lines.size()},
        {"bad_lines", bad_lines(kListedBadLines)}};
    const OrderedJson lengths = report["traffic"]["prompt_length"];
    for (const int32_t length : std::set<int32_t>{lengths["p50"], lengths["p90"], lengths["p99"]})
      report["cost_curves"].push_back(cost_curve(costs_, length));
    for (const Replay& replay : whole())
      report["policies"][replay.policy->name] = summarise(replay, bound(), traffic_);
    return report;
  }

  void add_lists(OrderedJson& report) const {
    report["bad_lines"] = bad_lines(SIZE_MAX);
    for (const Replay& replay : whole())
      add_each_request(report["policies"][replay.policy->name], replay, traffic_);
  }

 private:
  static constexpr size_t kListedBadLines = 20;

  std::span<const Replay> whole() const { return std::span(replays_).first(policies_.size()); }
  const Replay& bound() const { return whole().back(); }

  OrderedJson fleet() const {
    OrderedJson fleet = {
        {"replicas", command_.replicas}, {"routing", command_.routing}, {"shared_tier", nullptr}};
    if (engine_.setting.remote_beats_reading)
      fleet["shared_tier"] = {{"gb_per_second", costs_.profile().remote_gb_per_second},
                              {"latency_ms", costs_.profile().remote_latency_ms}};
    return fleet;
  }

  OrderedJson sweep() const {
    if (sweep_.empty()) return nullptr;
    OrderedJson sweep = {{"requests", replays_.back().requests}, {"mib", sweep_}};
    for (const Replay& replay : std::span(replays_).subspan(policies_.size()))
      sweep["hit_rate"][replay.policy->name].push_back(hit_rate_of(replay, traffic_));
    return sweep;
  }

  OrderedJson bad_lines(size_t most) const {
    OrderedJson lines = OrderedJson::array();
    for (const auto& [line, cause] :
         std::span(traffic_.bad_lines).first(std::min(most, traffic_.bad_lines.size())))
      lines.push_back({{"line", line}, {"message", cause}});
    return lines;
  }

  const SimulateCommand& command_;
  const PlannedEngine& engine_;
  const CostModel& costs_;
  const Traffic& traffic_;
  std::vector<const PolicyKind*> policies_;
  std::set<int64_t> sweep_;
  /// One for each policy, and then as many for each size of the sweep.
  std::vector<Replay> replays_;
};

}  // namespace
}  // namespace simulate

int execute(const SimulateCommand& command) {
  using namespace simulate;
  if (command.engine.kv_resident != 0) fail("simulate has no model of --kv-resident");
  if (command.engine.expert_cache) fail("simulate has no model of --expert-cache");
  std::error_code ignored;
  if (std::filesystem::equivalent(command.html, command.requests, ignored))
    fail("--html would overwrite the requests in {}", command.requests);
  LineReader lines(command.requests);
  const Profile profile = profile_for(command);
  ModelFiles files = find_shapes(command.engine);
  const Program program = files.program ? std::move(*files.program) : compile(files.checkpoint);
  PlannedEngine engine(program, command.engine, profile);
  const CostModel costs(Workload(program), profile, engine.setting.limits.rows);
  engine.setting.replicas = command.replicas;
  engine.setting.routes_by_events = command.routing == "events";
  engine.setting.in_flight = command.in_flight;
  if (!command.engine.cache.remote.empty() || command.remote_gb_per_second ||
      command.remote_latency_ms)
    engine.add_shared_tier(costs);
  const Traffic traffic = read_traffic(lines, {.checkpoint = files.checkpoint.folder,
                                               .chat_template = command.engine.chat_template,
                                               .vocabulary = engine.setting.geometry.vocabulary,
                                               .context = engine.context,
                                               .block_tokens = command.block_tokens,
                                               .joins_turns = command.joins_turns});

  const Simulation simulation(command, engine, costs, traffic);
  OrderedJson report = simulation.report();
  report["profile"]["caveat"] = profile_caveat(profile, program);
  const std::string page = as_page(report);
  if (command.json) simulation.add_lists(report);
  // First, so that a page that cannot be written does not cost the results.
  print(command.json ? as_line(report) : as_table(report));
  if (!command.html.empty()) replace_file(command.html, page);
  return traffic.bad_lines.empty() ? 0 : 1;
}

}  // namespace reprise
