// What makes a mixture of experts meaningful.

#include "ir/rules.h"

namespace reprise::ir {
namespace {

/// The dispatch whose table that is, and whose order `sorted` has. Null if there is none.
DispatchOp dispatch_of(mlir::Value sorted, mlir::Value table) {
  auto dispatch = table.getDefiningOp<DispatchOp>();
  if (!dispatch || table != dispatch.getTable()) return nullptr;
  auto product = sorted.getDefiningOp<GroupedLinearOp>();
  return sorted == dispatch.getSorted() || (product && product.getTable() == table) ? dispatch
                                                                                    : nullptr;
}

constexpr const char* kNeedsDispatch = "needs the table of a dispatch, and rows in its order";

Rules& keeps_sorted(Rules& rules, mlir::ValueRange results) {
  for (const mlir::Value result : results) {
    rules.require(llvm::all_of(result.getUsers(), llvm::IsaPred<GroupedLinearOp, CombineOp>),
                  "has a result that only grouped_linear and combine can read");
  }
  return rules;
}

}  // namespace

LogicalResult RouteOp::verify() {
  const int64_t used = width_of(getExperts());
  return Rules(*this)
      .require(used <= width_of(getLogits()), "uses ", used, " experts of ", width_of(getLogits()))
      .width("the shares", getShares(), used);
}

LogicalResult DispatchOp::verify() {
  const int64_t slots = width_of(getExperts());
  Rules rules(*this);
  return keeps_sorted(rules, getResults())
      .width("the sorted value", getSorted(), slots * width_of(getX()))
      .width("the table", getTable(), tableWidth(slots));
}

LogicalResult GroupedLinearOp::verify() {
  DispatchOp dispatch = dispatch_of(getX(), getTable());
  if (!dispatch) return emitOpError(kNeedsDispatch);
  const int64_t slots = width_of(dispatch.getExperts());
  const GroupsType groups = getGroups().getType();
  const WeightType matrix = groups.getGroup();
  Rules rules(*this);
  return keeps_sorted(rules, getY())
      .require(groups.getCount() == dispatch.getExpertCount(), "has ", groups.getCount(),
               " matrices for ", dispatch.getExpertCount(), " experts")
      .width("x", getX(), slots * matrix.getColumns())
      .width("y", getY(),
             slots * matrix.getRows() / (matrix.getKind() == WeightKind::kGated ? 2 : 1));
}

LogicalResult CombineOp::verify() {
  DispatchOp dispatch = dispatch_of(getX(), getTable());
  if (!dispatch) return emitOpError(kNeedsDispatch);
  const int64_t slots = width_of(dispatch.getExperts());
  Rules rules(*this);
  rules.width("x", getX(), slots * width_of(getY()))
      .width("the shares", getShares(), slots)
      .require(getShared().empty() || getShared().size() == 2,
               "needs a shared expert's result and its gate, or neither");
  if (getShared().size() != 2) return rules;
  const RowsType type = getY().getType();
  return rules.type("the shared result", getShared()[0], type)
      .type("its gate", getShared()[1], type.withWidth(1).with(Encoding::kF32));
}

}  // namespace reprise::ir
