#pragma once

#include <memory>
#include <span>
#include <string_view>

namespace mlir {
class Pass;
}

namespace reprise {

namespace ir {
class ModelOp;
}

/// A pass over one model. Each is defined in the file of its name.
struct ModelPass {
  /// As reprise-opt and `--emit` know it.
  std::string_view name;
  std::string_view summary;
  void (*run)(ir::ModelOp);
};

/// In the order that they run.
std::span<const ModelPass> pipeline();

/// An Error from the pass becomes a diagnostic.
std::unique_ptr<mlir::Pass> make_pass(const ModelPass& pass);

void fuse_attention(ir::ModelOp model);
void fuse_gated_products(ir::ModelOp model);
void fuse_projections(ir::ModelOp model);
void drop_unread_rows(ir::ModelOp model);
void fuse_residual_norms(ir::ModelOp model);
void plan_arena(ir::ModelOp model);

}  // namespace reprise
