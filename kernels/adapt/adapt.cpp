#include "kernels/adapt/adapt.h"

#include "kernels/device/shared_checks.h"

namespace reprise {

void validate(const AdaptArgs& args) {
  const Contract check = step_contract("adapt", args.step);
  check.within("site", args.site, 0, INT32_MAX);
  check.multiple("x.width", args.x.width, 8);
  check.rows("x", args.x, args.x.width);
  if (static_cast<bool>(args.y) == static_cast<bool>(args.y_fp32))
    check.refuse("exactly one of y and y_fp32 must be set");
  const RowsLayout output = args.y ? RowsLayout(args.y) : RowsLayout(args.y_fp32);
  check.rows("y", output, args.outputs());
  check.apart("y", output, "x", args.x);
}

}  // namespace reprise
