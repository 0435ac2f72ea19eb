#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace mlir {
class Pass;
}  // namespace mlir

namespace reprise {

namespace ir {
class ModelOp;
class PlanOp;
}  // namespace ir

/// A pass over one model or one plan.
template <typename Op>
struct PassEntry {
  /// As reprise-opt and `--emit` know it.
  std::string_view name;
  std::string_view summary;
  void (*run)(Op);
};

/// The stage before the first pass.
inline constexpr std::string_view kImportStage = "import";

// In the order that they run.
std::span<const PassEntry<ir::ModelOp>> model_passes(bool fuses = true);
std::span<const PassEntry<ir::PlanOp>> plan_passes();

template <typename Op>
std::vector<std::string_view> stages_of(std::span<const PassEntry<Op>> passes) {
  std::vector stages{kImportStage};
  for (const PassEntry<Op>& pass : passes) stages.push_back(pass.name);
  return stages;
}

/// An Error from the pass becomes a diagnostic.
template <typename Op>
std::unique_ptr<mlir::Pass> make_pass(const PassEntry<Op>& pass);

/// Runs `passes` up to the one named `last_stage`, or all, and verifies after each. Throws the
/// first diagnostic.
template <typename Op>
void run_passes(Op op, std::span<const PassEntry<Op>> passes, std::string_view last_stage);

void fuse_attention(ir::ModelOp model);
void fuse_gated_products(ir::ModelOp model);
void fuse_projections(ir::ModelOp model);
void add_adapter_sites(ir::ModelOp model);
void drop_unread_rows(ir::ModelOp model);
void fuse_residual_norms(ir::ModelOp model);
void rotate_queries(ir::ModelOp model);
void plan_arena(ir::ModelOp model);

void merge_prefixes(ir::PlanOp plan);
void mount_heads(ir::PlanOp plan);
void order_nodes(ir::PlanOp plan);
void lower_splits(ir::PlanOp plan);
void remove_dead_state(ir::PlanOp plan);

}  // namespace reprise
