// Products of one input become one product, whose result is cut up by views. Every output keeps its
// own accumulator, so no bit changes.

#include "llvm/ADT/MapVector.h"

#include "compiler/passes/rewriting.h"

namespace reprise {
namespace {

using Products = llvm::SmallVector<ir::LinearOp>;

bool keeps_alignment(ir::LinearOp product) { return product.getType().getWidth() % 8 == 0; }

// A shared weight would be stored twice. Only these read views at any alignment.
bool may_fuse(ir::LinearOp product) {
  return product.getWeight().hasOneUse() &&
         (keeps_alignment(product) ||
          llvm::all_of(product->getUsers(),
                       llvm::IsaPred<ir::GdnScanOp, ir::RouteOp, ir::CombineOp, ir::StreamNormOp>));
}

bool match(ir::LinearOp a, ir::LinearOp b) {
  const bool biases_match =
      a.getBias() && b.getBias() ? can_join(a.getBias(), b.getBias()) : a.getBias() == b.getBias();
  return biases_match && can_join(a.getWeight(), b.getWeight()) &&
         a.getType().getEncoding() == b.getType().getEncoding();
}

void fuse(Products products) {
  ir::LinearOp first = products.front();
  mlir::OpBuilder builder(first);
  std::ranges::stable_partition(products, keeps_alignment);
  llvm::SmallVector<mlir::Value> weights;
  llvm::SmallVector<mlir::Value> biases;
  int64_t width = 0;
  for (ir::LinearOp product : products) {
    weights.push_back(product.getWeight());
    biases.push_back(product.getBias());
    width += product.getType().getWidth();
  }
  const mlir::Value weight = join_weights(builder, weights, ir::WeightKind::kMatrix);
  const mlir::Value bias =
      first.getBias() ? join_weights(builder, biases, ir::WeightKind::kVector) : mlir::Value();
  const mlir::Value all = ir::LinearOp::create(
      builder, first.getLoc(), first.getType().withWidth(width), first.getX(), weight, bias);
  int64_t column = 0;
  for (ir::LinearOp product : products) {
    auto view = ir::ColumnsOp::create(builder, product.getLoc(), product.getType(), all, column);
    product.replaceAllUsesWith(view.getY());
    column += product.getType().getWidth();
  }
}

}  // namespace

void fuse_projections(ir::ModelOp model) {
  llvm::MapVector<mlir::Value, llvm::SmallVector<Products, 1>> by_input;
  for (ir::LinearOp product : all_of_kind<ir::LinearOp>(model)) {
    if (!may_fuse(product)) continue;
    auto& groups = by_input[product.getX()];
    auto* group =
        llvm::find_if(groups, [&](Products& each) { return match(each.front(), product); });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(product);
  }
  for (auto& [input, groups] : by_input) {
    for (const Products& group : groups) {
      if (group.size() > 1) fuse(group);
    }
  }
  erase_unused(model);
}

}  // namespace reprise
