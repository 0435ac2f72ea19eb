#include "models/builders/experts.h"

#include "kernels/route/route.h"
#include "kernels/support/format.h"
#include "models/builders/decoder.h"
#include "runtime/program/limits.h"

namespace reprise {

struct Experts::Names {
  std::string router;
  /// The start of the names of separate experts, and of stacks that have only gates or only ups.
  std::string experts;
  /// Stacks of all experts. In the first, each has its gate and then its up matrix.
  std::string gate_up;
  std::string down;
};

Experts::Experts(const Config& config, const ExpertStyle& style, ModelBuilder& builder)
    : style_(style), builder_(builder) {
  const JsonFields& sizes = config.text;
  FaultList& faults = config.faults;
  const auto width = [&](const char* name) {
    return read_width(sizes, name, program_limits::kExtent / kMaxUsedExperts / 2);
  };
  // transformers writes the second name for Qwen3's mixtures too.
  const char* count =
      style.is_qwen && !sizes.has("num_local_experts") ? "num_experts" : "num_local_experts";
  faults.note([&] { count_ = static_cast<int32_t>(sizes.integer(count, 2, kMaxExperts)); });
  faults.note([&] {
    used_ = static_cast<int32_t>(sizes.integer("num_experts_per_tok", 1, INT32_MAX));
    if (count_ > 0 && used_ > count_)
      sizes.refuse("num_experts_per_tok", text("{} is only {}", count, count_));
    if (used_ > kMaxUsedExperts)
      sizes.refuse("num_experts_per_tok", text("at most {} are supported", kMaxUsedExperts));
  });
  faults.note(
      [&] { width_ = width(style.is_qwen ? "moe_intermediate_size" : "intermediate_size"); });
  if (style.has_shared_expert)
    faults.note([&] { shared_width_ = width("shared_expert_intermediate_size"); });
  if (!style.normalises) return;
  faults.note([&] { normalises_ = sizes.flag("norm_topk_prob", *style.normalises); });
  faults.note([&] { sparse_step_ = sizes.integer("decoder_sparse_step", 1, INT32_MAX, 1); });
  faults.note([&] { dense_layers_ = read_layer_list(sizes, "mlp_only_layers"); });
}

bool Experts::is_in_layer(int32_t layer) const {
  return (layer + 1) % sparse_step_ == 0 && !dense_layers_.contains(layer);
}

Experts::Names Experts::names_in(const std::string& layer) const {
  const auto usual = [&](const char* block, const char* router) -> Names {
    const std::string experts = layer + block + "experts.";
    return {layer + block + router, experts, experts + "gate_up_proj", experts + "down_proj"};
  };
  // A GGUF file has Qwen's names whatever its architecture.
  if (Names qwen = usual("mlp.", "gate.weight"); style_.is_qwen || builder_.has_tensor(qwen.router))
    return qwen;
  const std::string block = layer + "block_sparse_moe.";
  Names granite = usual("block_sparse_moe.", "router.weight");
  if (builder_.has_tensor(granite.router)) return granite;
  return {block + "router.layer.weight", granite.experts, block + "input_linear.weight",
          block + "output_linear.weight"};
}

Experts::Matrices Experts::matrices(const std::string& experts, const char* name, int32_t rows,
                                    int32_t columns) const {
  const Value stack =
      builder_.has_tensor(experts + name)
          ? builder_.stack(experts + name, count_, rows, columns, for_product(columns))
          : Value();
  Matrices each;
  for (int32_t expert = 0; expert < count_; ++expert) {
    each.push_back(stack ? builder_.row_range(stack, expert * rows, rows)
                         : builder_.tensor(text("{}{}.{}.weight", experts, expert, name),
                                           {rows, columns}, for_product(columns)));
  }
  return each;
}

mlir::Value Experts::gated_groups(const Names& names, int32_t hidden) const {
  // Any of its tensors will do, so that a missing one is reported under its own name.
  const auto has = [&](std::string_view rest) {
    return builder_.has_tensor(text("{}{}", names.experts, rest));
  };
  if (!has("gate_proj") && !has("up_proj") && !has("0.gate_proj.weight") &&
      !has("1.gate_proj.weight")) {
    const Value stack =
        builder_.stack(names.gate_up, count_, 2 * width_, hidden, for_product(hidden));
    return builder_.groups(ir::WeightKind::kGated, count_, {stack});
  }
  const Matrices gates = matrices(names.experts, "gate_proj", width_, hidden);
  return builder_.gated_groups(gates, matrices(names.experts, "up_proj", width_, hidden));
}

mlir::Value Experts::down_groups(const Names& names, int32_t hidden) const {
  const bool is_apart = builder_.has_tensor(names.experts + "0.down_proj.weight") ||
                        builder_.has_tensor(names.experts + "1.down_proj.weight");
  return builder_.groups(
      ir::WeightKind::kMatrix, count_,
      is_apart ? matrices(names.experts, "down_proj", hidden, width_)
               : Matrices{builder_.stack(names.down, count_, hidden, width_, for_product(width_))});
}

// In fp32: rounded to bf16, many rows would tie at the last of their experts.
mlir::Value Experts::logits(const std::string& name, Value x, int32_t outputs) const {
  const int32_t hidden = ModelBuilder::width_of(x);
  const Value weight = builder_.tensor(name, {outputs, hidden}, for_product(hidden));
  return builder_.linear(x, builder_.matrix(weight), {}, ir::Encoding::kF32);
}

mlir::Value Experts::mix(const std::string& layer, Value x, Value shared) const {
  const Names names = names_in(layer);
  const auto rows = mlir::cast<ir::RowsType>(x.getType());
  const int32_t hidden = ModelBuilder::width_of(x);
  const auto for_each_slot = [&](int64_t width) { return rows.withWidth(used_ * width); };
  const ir::RowsType slots = for_each_slot(1).with(ir::Encoding::kF32);

  auto route = builder_.make<ir::RouteOp>(slots, slots, logits(names.router, x, count_),
                                          normalises_ ? 1 : 0);
  auto dispatch = builder_.make<ir::DispatchOp>(for_each_slot(hidden),
                                                slots.withWidth(ir::DispatchOp::tableWidth(used_)),
                                                x, route.getExperts(), count_);
  const Value table = dispatch.getTable();
  const Value inner = builder_.make<ir::GroupedLinearOp>(
      for_each_slot(width_), dispatch.getSorted(), table, gated_groups(names, hidden));
  const Value results = builder_.make<ir::GroupedLinearOp>(for_each_slot(hidden), inner, table,
                                                           down_groups(names, hidden));

  llvm::SmallVector<Value> gated_shared;
  if (shared) gated_shared = {shared, logits(layer + "mlp.shared_expert_gate.weight", x, 1)};
  return builder_.make<ir::CombineOp>(rows, results, table, route.getShares(),
                                      mlir::ValueRange(gated_shared));
}

}  // namespace reprise
