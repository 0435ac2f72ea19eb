#include "kernels/dispatch/dispatch.h"

#include "kernels/route/route.h"
#include "kernels/support/contract.h"

namespace reprise {
namespace {

void check_sorted(const Contract& check, const DispatchTable& table, RowsLayout sorted) {
  check.within("table.slots", table.slots, 1, kMaxUsedExperts);
  check.address("table.segments", table.segments);
  check.multiple("sorted.width", sorted.width, 8);
  check.rows("sorted", sorted, sorted.width);
}

}  // namespace

void validate(const DispatchArgs& args) {
  const Contract check("dispatch", args.rows);
  check_sorted(check, args.table, args.sorted);
  check.within("expert_count", args.expert_count, 1, kMaxExperts);
  check.rows("x", args.x, args.sorted.width);
  check.unaligned_rows("experts", args.experts, args.table.slots);
  check.apart("sorted", args.sorted, "x", args.x);
}

void validate(const CombineArgs& args) {
  const Contract check("combine", args.rows);
  check_sorted(check, args.table, args.sorted);
  check.unaligned_rows("shares", args.shares, args.table.slots);
  check.rows("y", args.y, args.sorted.width);
  check.apart("y", args.y, "sorted", args.sorted);
  if (!args.shared && !args.shared_gate) return;
  check.rows("shared", args.shared, args.y.width);
  check.unaligned_rows("shared_gate", args.shared_gate, 1);
  check.apart("y", args.y, "shared", args.shared);
}

}  // namespace reprise
