#include "runtime/program/expert_layers.h"

#include <map>

#include "kernels/expert_cache/expert_cache.h"
#include "runtime/operations/sorted_rows.h"
#include "runtime/program/program.h"

namespace reprise {

ExpertLayers::ExpertLayers(const Program& program) {
  std::map<uint32_t, int32_t> readers;
  bool is_regular = true;
  const Operation* last_dispatch = nullptr;
  for (const Stage& stage : program.computation().stages) {
    for (const Operation& operation : stage.operations) {
      for (const Operand& operand : operation.operands) {
        if (operand.kind == Operand::Kind::kWeight) ++readers[operand.index];
      }
      const OperationView op = program.view(stage, operation);
      if (operation.kind == &operations::dispatch) {
        is_regular &= experts == 0 || experts == op.count("expert_count");
        experts = op.count("expert_count");
        last_dispatch = &operation;
        weights.emplace_back();
      } else if (operation.kind == &operations::grouped_linear) {
        is_regular &= &operations::dispatch_of(op).operation() == last_dispatch;
        weights.back().push_back(op.operand("groups").index);
      }
    }
  }
  for (const std::vector<uint32_t>& layer : weights) {
    is_regular &= !layer.empty() && std::ssize(layer) <= kMaxExpertParts;
    for (const uint32_t index : layer) is_regular &= readers[index] == 1;
  }
  if (!is_regular) weights.clear();
}

}  // namespace reprise
