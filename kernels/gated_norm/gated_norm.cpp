#include "kernels/gated_norm/gated_norm.h"

#include "kernels/support/contract.h"

namespace reprise {

void validate(const GatedNormArgs& args) {
  const Contract check("gated_norm", args.rows);
  const int32_t width = args.x.width;
  check.multiple("x.width", width, kGdnHead);
  check.rows("x", args.x, width);
  check.rows("gate", args.gate, width);
  check.address("weight", args.weight);
  check.not_negative("epsilon", args.epsilon);
  check.rows("y", args.y, width);
  check.apart("y", args.y, "x", args.x);
  check.apart("y", args.y, "gate", args.gate);
}

}  // namespace reprise
