#include "compiler/passes.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

#include "compiler/context.h"
#include "ir/plan_ops.h"
#include "kernels/support/error.h"

namespace reprise {
namespace {

constexpr PassEntry<ir::ModelOp> kModelPasses[] = {
    {"fuse-attention", "Fuse head norms, RoPE and the KV append; gate attention's result",
     fuse_attention},
    {"fuse-gated-products", "Fuse two products and the SiLU gate between them",
     fuse_gated_products},
    {"fuse-projections", "Fuse the products that share an input", fuse_projections},
    {"add-adapter-sites",
     "Let an adapter add to each product of the layers, if the model takes any", add_adapter_sites},
    {"drop-unread-rows", "Compute only the read rows wherever no other row is needed",
     drop_unread_rows},
    {"fuse-residual-norms", "Fuse each residual add with the norm after it", fuse_residual_norms},
    {"rotate-queries", "Bring unfused queries into the basis of rotated keys", rotate_queries},
    {"plan-arena", "Give every value a place in its stage's arena", plan_arena},
};

constexpr PassEntry<ir::PlanOp> kPlanPasses[] = {
    {"merge-prefixes", "Merge all sequences into one prefix tree", merge_prefixes},
    {"mount-heads", "Store the tokens before the first hole, and mount them", mount_heads},
    {"order-nodes", "Order the tree so that few states are alive at once", order_nodes},
    {"lower-splits", "Turn splits into hand-offs and splices", lower_splits},
    {"remove-dead-state", "Keep no state that nothing continues", remove_dead_state},
};

template <typename Op>
class TablePass : public mlir::PassWrapper<TablePass<Op>, mlir::OperationPass<Op>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TablePass)

  explicit TablePass(const PassEntry<Op>& pass) : pass_(pass) {}

  llvm::StringRef getName() const override { return pass_.name; }
  llvm::StringRef getArgument() const override { return pass_.name; }
  llvm::StringRef getDescription() const override { return pass_.summary; }

 protected:
  // MLIR is built without exceptions, so none may leave a pass.
  void runOnOperation() override {
    try {
      // A drafter is a model within a model.
      for (const Op inner : this->getOperation().getBody()->template getOps<Op>()) pass_.run(inner);
      pass_.run(this->getOperation());
    } catch (const Error& error) {
      mlir::emitError(this->getOperation().getLoc(), error.what());
      this->signalPassFailure();
    }
  }

 private:
  PassEntry<Op> pass_;
};

}  // namespace

std::span<const PassEntry<ir::ModelOp>> model_passes(bool fuses) {
  static const auto unfused = [] {
    std::vector passes(std::begin(kModelPasses), std::end(kModelPasses));
    std::erase_if(passes, [](const auto& pass) { return pass.name.starts_with("fuse-"); });
    return passes;
  }();
  if (fuses) return kModelPasses;
  return unfused;
}

std::span<const PassEntry<ir::PlanOp>> plan_passes() { return kPlanPasses; }

template <typename Op>
std::unique_ptr<mlir::Pass> make_pass(const PassEntry<Op>& pass) {
  return std::make_unique<TablePass<Op>>(pass);
}

template <typename Op>
void run_passes(Op op, std::span<const PassEntry<Op>> passes, std::string_view last_stage) {
  mlir::PassManager manager(op.getContext(), Op::getOperationName());
  std::string_view reached = kImportStage;
  for (const PassEntry<Op>& pass : passes) {
    if (reached == last_stage) break;
    manager.addPass(make_pass(pass));
    reached = pass.name;
  }
  const FirstDiagnostic diagnostic(*op.getContext());
  if (failed(mlir::verify(op)) || failed(manager.run(op))) diagnostic.raise();
}

template std::unique_ptr<mlir::Pass> make_pass(const PassEntry<ir::ModelOp>&);
template std::unique_ptr<mlir::Pass> make_pass(const PassEntry<ir::PlanOp>&);
template void run_passes(ir::ModelOp, std::span<const PassEntry<ir::ModelOp>>, std::string_view);
template void run_passes(ir::PlanOp, std::span<const PassEntry<ir::PlanOp>>, std::string_view);

}  // namespace reprise
