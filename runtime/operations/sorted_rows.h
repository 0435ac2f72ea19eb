#pragma once

// What dispatch, grouped_linear and combine share. A *sorted* operand is as wide as all of a row's
// slots, and its memory is read as one short row for each slot of the step.

#include "kernels/dispatch/dispatch.h"
#include "kernels/support/format.h"
#include "runtime/operations/definition.h"

namespace reprise::operations {

/// The dispatch that wrote the operation's table. Kernels take places from that unchecked.
inline OperationView dispatch_of(const OperationView& op) {
  const std::optional<OperationView> producer = op.producer("table", "table");
  if (!producer || producer->operation().kind != &dispatch) fail("table is not that of a dispatch");
  return *producer;
}

inline int32_t slots_of(const OperationView& op) { return dispatch_of(op).width("experts"); }

/// Those operands ignore their buffers' pitch, so no other may share one.
inline void expect_whole_buffers(const OperationView& op,
                                 std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const Operand& rows = op.operand(name);
    if (rows.kind != Operand::Kind::kRows || rows.width != op.stage().buffers[rows.index].width)
      fail("{} must be a whole buffer", name);
  }
}

inline DispatchTable table_of(const BoundOperation& op, int32_t slots) {
  return {op.rows<float>("table").data, op.row_count().capacity, slots};
}

inline Rows<Bf16> sorted_rows(const BoundOperation& op, std::string_view name, int32_t slots) {
  const int32_t width = op.width(name) / slots;
  return {op.rows<Bf16>(name).data, width, width};
}

}  // namespace reprise::operations
