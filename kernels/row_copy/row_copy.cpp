#include "kernels/row_copy/row_copy.h"

#include "kernels/device/shared_checks.h"

namespace reprise {

void validate(const GatherArgs& args) {
  const Contract check = step_contract("gather", args.step);
  check.multiple("from.width", args.from.width, kVectorBytes);
  check.rows("from", args.from, args.from.width);
  check.rows("to", args.to, args.from.width);
  // The bucket bounds `to` alone, so only the first row of each is known to exist.
  Contract("gather").apart("to", args.to, "from", args.from);
}

void validate(const SpliceArgs& args) {
  const Contract check = step_contract("splice", args.step);
  check.state("pages", args.pages.base);
  check.within("planes", args.planes, 1, INT32_MAX);
  check.multiple("row_bytes", args.row_bytes, kVectorBytes);
}

}  // namespace reprise
