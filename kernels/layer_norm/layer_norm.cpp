#include "kernels/layer_norm/layer_norm.h"

#include "kernels/support/contract.h"

namespace reprise {

void validate(const LayerNormArgs& args) {
  const Contract check("layer_norm", args.rows);
  check.multiple("x.width", args.x.width, 8);
  check.within("x.width", args.x.width, 8, kMaxLayerNormWidth);
  check.rows("x", args.x, args.x.width);
  check.address("weight", args.weight);
  check.address("bias", args.bias);
  check.not_negative("epsilon", args.epsilon);
  check.rows("y", args.y, args.x.width);
  check.apart("y", args.y, "x", args.x);
}

}  // namespace reprise
