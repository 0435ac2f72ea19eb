#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/requests/json_output.h"
#include "runtime/program/costs.h"
#include "runtime/program/places.h"
#include "tools/inspect/reports.h"

namespace reprise {
namespace {

std::string operation_label(const OperationCost& cost, const OperationPlace& place) {
  std::string label = cost.shape.empty() ? cost.name : cost.name + " " + cost.shape;
  if (!place.weight.empty()) label += "\n" + place.weight;
  std::string figures;
  const auto add = [&](uint64_t value, const char* unit) {
    if (value == 0) return;
    figures += text("{}{} {}", figures.empty() ? "\n" : ", ",
                    with_metric_prefix(static_cast<double>(value)), unit);
  };
  add(cost.weight_bytes, "weight bytes");
  add(cost.flops_per_row, "FLOP/row");
  add(cost.flops_per_key, "FLOP/key");
  return label + figures;
}

std::string plane_label(const Plane& plane) {
  constexpr const char* kUnits[] = {"a page", "a row of its window", "a sequence"};
  return text("{} bytes {}", with_metric_prefix(static_cast<double>(plane.bytes)),
              kUnits[static_cast<size_t>(plane.retention)]);
}

/// Such as "0-2, 4-6, …, 28-30".
std::string as_ranges(const std::vector<int32_t>& layers) {
  constexpr size_t kMostRanges = 4;
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < layers.size(); first = ++last) {
    while (last + 1 < layers.size() && layers[last + 1] == layers[last] + 1) ++last;
    ranges.push_back(text("{}", layers[first]) + (last > first ? text("-{}", layers[last]) : ""));
  }
  if (ranges.size() > kMostRanges) {
    ranges.erase(ranges.begin() + 2, ranges.end() - 2);
    ranges[2] = "…";
  }
  std::string joined;
  for (const std::string& range : ranges) joined += (joined.empty() ? "" : ", ") + range;
  return joined;
}

class FoldedGraph {
 public:
  explicit FoldedGraph(const Program& program) : program_(program) {
    for (const Stage& stage : program.computation().stages) {
      if (!stage.is_drafting()) add_stage(stage);
    }
  }

  std::string dot() const {
    std::string out =
        "strict digraph program {\n  graph [fontname=sans, labeljust=l, style=rounded, "
        "color=gray];\n"
        "  node [shape=box, fontname=sans, fontsize=11];\n";
    for (const Module& module : modules_) {
      const bool is_repeated = module.layers.size() > 1;
      const std::string title = module.layers[0] < 0 ? module.name
                                : is_repeated ? text("{} × {}\nlayers {}", module.name,
                                                     module.layers.size(), as_ranges(module.layers))
                                              : text("{}\nlayer {}", module.name, module.layers[0]);
      out += text("  subgraph cluster{} {{\n    label={};\n", module.first_node, as_text(title));
      for (size_t i = 0; i < module.labels.size(); ++i)
        out += text("    o{} [label={}];\n", module.first_node + i, as_text(module.labels[i]));
      out += module.planes + "  }\n";
    }
    for (const std::string& edge : edges_) out += text("  {};\n", edge);
    return out + "}\n";
  }

 private:
  /// Operations that follow one another, and that each of `layers` has alike.
  struct Module {
    std::string name;
    std::vector<std::string> labels;
    size_t first_node = 0;
    std::vector<int32_t> layers;
    /// The nodes of its state, as dot.
    std::string planes;
  };

  void add_stage(const Stage& stage) {
    const std::vector<OperationCost> costs = costs_of(program_, stage);
    const std::vector<OperationPlace> places = places_of(program_, stage);
    for (size_t first = 0, end = 0; first < places.size(); first = end) {
      const OperationPlace& place = places[first];
      std::vector<std::string> labels;
      for (; end < places.size() && places[end].layer == place.layer &&
             places[end].module == place.module;
           ++end)
        labels.push_back(operation_label(costs[end], places[end]));
      Module& module = module_of(place.module.empty() ? stage.name : place.module, labels);
      module.layers.push_back(place.layer);
      for (size_t i = first; i < end; ++i)
        connect(stage, stage.operations[i], module.first_node + i - first, module);
    }
  }

  Module& module_of(const std::string& name, const std::vector<std::string>& labels) {
    const auto found = std::ranges::find_if(
        modules_, [&](const Module& each) { return each.name == name && each.labels == labels; });
    if (found != modules_.end()) return *found;
    nodes_ += labels.size();
    return modules_.emplace_back(Module{name, labels, nodes_ - labels.size()});
  }

  void connect(const Stage& stage, const Operation& operation, size_t node, Module& module) {
    const Computation& computation = program_.computation();
    for (const Operand& operand : operation.operands) {
      if (operand.kind == Operand::Kind::kPlane && module.layers.size() == 1) {
        const Plane& plane = computation.planes[operand.index];
        if (drawn_planes_.insert(operand.index).second) {
          module.planes +=
              text("    s{} [shape=cylinder, color=\"#0b7a6b\", label={}];\n", operand.index,
                   as_text(text("{}\n{}", printable(plane.name), plane_label(plane))));
        }
        edges_.insert(text("o{} -> s{} [style=dashed, color=\"#0b7a6b\", dir={}]", node,
                           operand.index, operand.is_written() ? "both" : "back"));
      }
      const bool is_own = operand.kind == Operand::Kind::kRows;
      if (!is_own && operand.kind != Operand::Kind::kSourceRows) continue;
      auto& [writer, layer] =
          writers_[{is_own ? &stage : &computation.stages[stage.source], operand.index}];
      if (operand.is_written()) {
        writer = node;
        layer = module.layers.back();
      } else if (writer != node) {
        const bool leads_to_next_layer = writer > node && layer != module.layers.back();
        edges_.insert(text("o{} -> o{}{}", writer, node,
                           leads_to_next_layer ? " [constraint=false, color=gray]" : ""));
      }
    }
  }

  const Program& program_;
  std::vector<Module> modules_;
  size_t nodes_ = 0;
  /// The node that last wrote each buffer of each stage, and for which layer.
  std::map<std::pair<const Stage*, uint32_t>, std::pair<size_t, int32_t>> writers_;
  std::set<uint32_t> drawn_planes_;
  std::set<std::string> edges_;
};

}  // namespace

std::string program_dot(const Program& program) { return FoldedGraph(program).dot(); }

}  // namespace reprise
