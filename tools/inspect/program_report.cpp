#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/executor/bucket_graphs.h"
#include "runtime/program/costs.h"
#include "runtime/program/mixers.h"
#include "runtime/program/program_generated.h"
#include "runtime/state/heap.h"
#include "tools/inspect/reports.h"

namespace reprise {
namespace {

constexpr std::pair<const char*, uint64_t OperationCost::*> kCosts[] = {
    {"weight_bytes", &OperationCost::weight_bytes},
    {"flops_per_row", &OperationCost::flops_per_row},
    {"bytes_per_row", &OperationCost::bytes_per_row},
    {"flops_per_key", &OperationCost::flops_per_key},
    {"bytes_per_key", &OperationCost::bytes_per_key},
    {"state_bytes", &OperationCost::state_bytes}};

// Operations of one kind and shape make one entry, with their costs added.
OrderedJson stage_report(const Program& program, const Stage& stage, int32_t rows) {
  OrderedJson kernels = OrderedJson::array();
  OrderedJson order = OrderedJson::array();
  for (const OperationCost& cost : costs_of(program, stage)) {
    order.push_back(cost.name);
    const auto found = std::find_if(kernels.begin(), kernels.end(), [&](const OrderedJson& entry) {
      return entry["kernel"] == cost.name && entry["shape"] == cost.shape;
    });
    OrderedJson& entry =
        found != kernels.end()
            ? *found
            : kernels.emplace_back(OrderedJson{{"kernel", cost.name}, {"shape", cost.shape}});
    entry["count"] = entry.value("count", 0) + 1;
    for (const auto& [name, member] : kCosts)
      entry[name] = entry.value(name, uint64_t{0}) + cost.*member;
  }
  return {{"name", stage.name},
          {"buckets", buckets_up_to(rows)},
          {"arena",
           {{"buffers", stage.buffers.size()},
            {"bytes_per_row", stage.row_bytes},
            {"bytes", stage.row_bytes * rows}}},
          {"kernels", kernels},
          {"operations", order}};
}

std::string stage_text(const OrderedJson& stage) {
  const OrderedJson& arena = stage["arena"];
  std::string out =
      text("\n{}: {} operations; an arena of {} ({} bytes a row, {} buffers)\n  buckets:",
           stage["name"].get<std::string>(), stage["operations"].size(), mebibytes(arena["bytes"]),
           grouped(arena["bytes_per_row"]), grouped(arena["buffers"]));
  for (const OrderedJson& bucket : stage["buckets"]) out += " " + bucket.dump();
  out +=
      "\n  kernel                           count    weights   FLOP/row  bytes/row   FLOP/key  "
      "bytes/key "
      "     state\n";
  for (const OrderedJson& entry : stage["kernels"]) {
    out += text("  {:<32}{:>6}",
                entry["kernel"].get<std::string>() + " " + entry["shape"].get<std::string>(),
                entry["count"].dump());
    for (const auto& cost : kCosts) out += text("{:>11}", with_metric_prefix(entry[cost.first]));
    out += '\n';
  }
  return out;
}

OrderedJson planes_report(const Computation& computation) {
  constexpr const char* kRetentions[] = {"paged", "window", "folded"};
  OrderedJson planes = OrderedJson::array();
  for (const Plane& plane : computation.planes) {
    planes.push_back({{"name", plane.name},
                      {"retention", kRetentions[static_cast<size_t>(plane.retention)]},
                      {"bytes", plane.bytes}});
    if (plane.window > 0) planes.back()["window"] = plane.window;
  }
  return planes;
}

OrderedJson inputs_report(const Computation& computation) {
  constexpr const char* kScopes[] = {"row", "run", "read"};
  OrderedJson inputs = OrderedJson::array();
  for (const StepInput& input : computation.inputs)
    inputs.push_back({{"name", input.name},
                      {"width", input.width},
                      {"per", kScopes[static_cast<size_t>(input.per)]}});
  return inputs;
}

/// What steps of a few sizes read of a mixture. Null for a dense model.
OrderedJson experts_report(const std::vector<OperationCost>& costs) {
  const auto product =
      std::ranges::find_if(costs, [](const auto& cost) { return cost.groups > 1; });
  if (product == costs.end()) return nullptr;
  OrderedJson steps = OrderedJson::array();
  for (const int32_t rows : {1, 8, 64, 512}) {
    double bytes = 0;
    for (const OperationCost& cost : costs) bytes += cost.weight_bytes_for(rows);
    steps.push_back({{"rows", rows},
                     {"experts", std::llround(product->groups_for(rows))},
                     {"weight_bytes", std::llround(bytes)}});
  }
  return {{"layers", std::ranges::count(costs, "route", &OperationCost::name)},
          {"count", product->groups},
          {"used", product->used_groups},
          {"steps", steps}};
}

std::string experts_text(const OrderedJson& experts) {
  std::string out =
      text("{} layers use {} of {} experts for a token. With even routes:\n",
           grouped(experts["layers"]), grouped(experts["used"]), grouped(experts["count"]));
  for (const OrderedJson& step : experts["steps"]) {
    out += text("  a step of {} touches {} in a layer, and reads {} of weights\n",
                grouped(step["rows"]), grouped(step["experts"]), mebibytes(step["weight_bytes"]));
  }
  return out;
}

}  // namespace

std::string with_metric_prefix(double value) {
  if (value == 0) return "-";
  std::string_view prefixes = " kMGTP";
  for (; value >= 999.5 && prefixes.size() > 1; prefixes.remove_prefix(1)) value /= 1000;
  return text("{:.3g}{}", value, prefixes[0] == ' ' ? "" : prefixes.substr(0, 1));
}

OrderedJson program_report(const Program& program, const StepLimits& limits) {
  const rpx::Program& root = program.root();
  const Geometry& geometry = program.geometry();
  const StateLayout& layout = geometry.state;
  const Mixers mixers = mixers_of(program);
  const Computation& computation = program.computation();
  OrderedJson matrices = OrderedJson::object();
  for (const auto& [encoding, bytes] : matrix_bytes_by_encoding(program))
    matrices[std::string(name_of(encoding))] = bytes;
  return {{"architecture", root.architecture()->str()},
          {"source", root.source()->str()},
          {"format_version", root.format_version()},
          {"random_weights", root.random_weights()},
          {"vocabulary", geometry.vocabulary},
          {"max_positions", geometry.max_positions},
          {"gdn_layers", mixers.gdn_layers},
          {"attention_layers", mixers.attention_layers},
          {"drafter", geometry.has_drafter},
          {"weight_bytes", weight_bytes_of(program)},
          {"matrix_bytes", matrices},
          {"experts", experts_report(costs_of(program))},
          {"kv", name_of(mixers.attention.kv)},
          {"kv_bytes_per_token", layout.block_bytes(BlockKind::kPage) / kPageRows},
          {"state_bytes", layout.block_bytes(BlockKind::kState)},
          {"planes", planes_report(computation)},
          {"inputs", inputs_report(computation)},
          {"steps",
           {stage_report(program, *computation.stage(kTrunk), limits.rows),
            stage_report(program, *computation.stage(kHead), limits.slice)}}};
}

std::string program_text(const OrderedJson& report, const std::string& verdict) {
  std::string out = text("{} from {}{}\n", report["architecture"].get<std::string>(),
                         report["source"].get<std::string>(),
                         report["random_weights"] ? ", with random weights" : "");
  out += text("{} Gated DeltaNet and {} attention layers{}, a vocabulary of {}, {} positions\n",
              grouped(report["gdn_layers"]), grouped(report["attention_layers"]),
              report["drafter"] ? ", a drafter" : "", grouped(report["vocabulary"]),
              grouped(report["max_positions"]));
  out += text("weights {}, KV {} bytes a token in {}, recurrent state {} a sequence\n",
              mebibytes(report["weight_bytes"]), grouped(report["kv_bytes_per_token"]),
              report["kv"].get<std::string>(), mebibytes(report["state_bytes"]));
  std::string matrices;
  for (const auto& entry : report["matrix_bytes"].items())
    matrices +=
        text("{}{} in {}", matrices.empty() ? "" : ", ", mebibytes(entry.value()), entry.key());
  out += text("matrices: {}\n", matrices);
  if (!report["experts"].is_null()) out += experts_text(report["experts"]);
  out += '\n' + verdict;
  for (const OrderedJson& stage : report["steps"]) out += stage_text(stage);
  return out;
}

}  // namespace reprise
