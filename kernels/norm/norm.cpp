#include "kernels/norm/norm.h"

#include "kernels/support/contract.h"

namespace reprise {

void validate(const NormArgs& args) {
  const Contract check("norm", args.rows);
  const int32_t width = args.x.width;
  check.multiple("x.width", width, 8);
  check.within("x.width", width, 8, kMaxNormWidth);
  check.rows("x", args.x, width);
  if (args.addend) check.rows("addend", args.addend, width);
  check.address("weight", args.weight);
  check.finite("weight_offset", args.weight_offset);
  check.not_negative("epsilon", args.epsilon);
  if (args.sum) check.rows("sum", args.sum, width);
  check.rows("y", args.y, width);

  const bool in_place = args.sum.data == args.x.data && args.sum.pitch == args.x.pitch;
  if (!in_place) check.apart("sum", args.sum, "x", args.x);
  check.apart("sum", args.sum, "addend", args.addend);
  check.apart("y", args.y, "x", args.x);
  check.apart("y", args.y, "addend", args.addend);
  check.apart("y", args.y, "sum", args.sum);
}

}  // namespace reprise
