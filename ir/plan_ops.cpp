#include "ir/plan_ops.h"

namespace reprise::ir {
namespace {

// ODS derives these two names from `custom<Sequence>`.
mlir::ParseResult parseSequence(mlir::OpAsmParser& parser,
                                mlir::OpAsmParser::UnresolvedOperand& operand, mlir::Type& type) {
  type = LiveType::get(parser.getContext());
  if (succeeded(parser.parseOptionalKeyword("frozen"))) type = FrozenType::get(parser.getContext());
  return parser.parseOperand(operand);
}

void printSequence(mlir::OpAsmPrinter& printer, mlir::Operation*, mlir::Value value,
                   mlir::Type type) {
  printer << (mlir::isa<FrozenType>(type) ? "frozen " : "") << value;
}

}  // namespace

void RepriseDialect::add_plan_operations() {
  addOperations<
#define GET_OP_LIST
#include "ir/plan_op.cpp.inc"
      >();
}

mlir::ParseResult SplitOp::parse(mlir::OpAsmParser& parser, mlir::OperationState& result) {
  constexpr size_t kMostBranches = 1 << 18;
  const mlir::Type live = LiveType::get(parser.getContext());
  if (parser.getNumResults() > kMostBranches) {
    return parser.emitError(parser.getNameLoc(), "has more branches than the limit of ")
           << kMostBranches;
  }
  result.types.assign(parser.getNumResults(), live);
  mlir::OpAsmParser::UnresolvedOperand sequence;
  return mlir::failure(parser.parseOperand(sequence) ||
                       parser.resolveOperand(sequence, live, result.operands) ||
                       parser.parseOptionalAttrDict(result.attributes));
}

void SplitOp::print(mlir::OpAsmPrinter& printer) {
  printer << ' ' << getSequence();
  printer.printOptionalAttrDict((*this)->getAttrs());
}

}  // namespace reprise::ir

#define GET_OP_CLASSES
#include "ir/plan_op.cpp.inc"
