#pragma once

// What several passes need.

#include "compiler/passes.h"
#include "ir/dialect.h"

namespace reprise {

/// A copy of the list, which stays valid while they are replaced one by one.
template <typename Op>
llvm::SmallVector<Op> all_of_kind(ir::ModelOp model) {
  return llvm::to_vector(model.getBody()->getOps<Op>());
}

/// The operation that makes `value`, if it is an `Op` and nothing else reads the value.
template <typename Op>
Op sole_producer(mlir::Value value) {
  return value.hasOneUse() ? value.getDefiningOp<Op>() : nullptr;
}

/// One weight with the rows of all, which come from `reprise.weight` and have equal columns. It is
/// placed at the builder's insertion point, and their tensors are moved ahead of it. Only the
/// two halves of a gated matrix may differ in encoding.
mlir::Value join_weights(mlir::OpBuilder& builder, llvm::ArrayRef<mlir::Value> weights,
                         ir::WeightKind kind);

/// Whether `join_weights` can take the two, as the halves of a gated matrix.
bool can_gate(mlir::Value gate, mlir::Value up);
/// Whether it can take them for any kind of weight.
bool can_join(mlir::Value a, mlir::Value b);

/// Whether it is attention whose keys are stored rotated, and nothing has rotated its queries to
/// match.
bool lacks_query_rotation(mlir::Operation& op);

/// Erases the operations whose results nothing reads.
void erase_unused(ir::ModelOp model);

}  // namespace reprise
