#include "compiler/passes.h"

#include "mlir/Pass/Pass.h"

#include "ir/dialect.h"
#include "kernels/support/error.h"

namespace reprise {
namespace {

constexpr ModelPass kPipeline[] = {
    {"fuse-attention", "Fuse head norms, RoPE and the KV append; gate attention's result",
     fuse_attention},
    {"fuse-gated-products", "Fuse two products and the SiLU gate between them",
     fuse_gated_products},
    {"fuse-projections", "Fuse the products that share an input", fuse_projections},
    {"drop-unread-rows", "Compute only the read rows wherever no other row is needed",
     drop_unread_rows},
    {"fuse-residual-norms", "Fuse each residual add with the norm after it", fuse_residual_norms},
    {"plan-arena", "Give every value a place in its stage's arena", plan_arena},
};

class TablePass : public mlir::PassWrapper<TablePass, mlir::OperationPass<ir::ModelOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TablePass)

  explicit TablePass(const ModelPass& pass) : pass_(pass) {}

  llvm::StringRef getName() const override { return pass_.name; }
  llvm::StringRef getArgument() const override { return pass_.name; }
  llvm::StringRef getDescription() const override { return pass_.summary; }

 protected:
  // MLIR is built without exceptions, so none may leave a pass.
  void runOnOperation() override {
    try {
      pass_.run(getOperation());
    } catch (const Error& error) {
      mlir::emitError(getOperation().getLoc(), error.what());
      signalPassFailure();
    }
  }

 private:
  ModelPass pass_;
};

}  // namespace

std::span<const ModelPass> pipeline() { return kPipeline; }

std::unique_ptr<mlir::Pass> make_pass(const ModelPass& pass) {
  return std::make_unique<TablePass>(pass);
}

}  // namespace reprise
