#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace reprise::ir {

/// The size of a Gated DeltaNet head, and the taps of its conv.
inline constexpr int64_t kGdnHeadSize = 128;
inline constexpr int64_t kGdnConvTaps = 4;

/// After arena planning, an operation's attribute of this name says where each of its results of
/// rows starts, in bytes for each row. Views have none.
inline constexpr llvm::StringLiteral kOffsetsAttribute = "reprise.offsets";

/// A model with an attribute of this name is compiled so that its rows can take adapters.
inline constexpr llvm::StringLiteral kTakesAdaptersAttribute = "reprise.takes_adapters";

/// Whether values of this type are kept by sequences between steps.
bool is_state(mlir::Type type);

template <typename Type>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): MLIR's base derives from it, not `Type`
struct IsState : mlir::TypeTrait::TraitBase<Type, IsState> {};

mlir::LogicalResult verify_row_wise(mlir::Operation* op);

template <typename Op>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): mlir::Op derives from it, not `Op`
struct RowWise : mlir::OpTrait::TraitBase<Op, RowWise> {
  static mlir::LogicalResult verifyTrait(mlir::Operation* op) { return verify_row_wise(op); }
};

}  // namespace reprise::ir

#include "ir/dialect.h.inc"
#include "ir/enum.h.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/attrdef.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/typedef.h.inc"
#define GET_OP_CLASSES
#include "ir/op.h.inc"

namespace reprise::ir {

bool is_packed(Encoding encoding);

}  // namespace reprise::ir
