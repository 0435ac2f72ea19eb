#include "kernels/row_copy/row_copy.h"

#include "kernels/device/shared_checks.h"
#include "kernels/kv/coded_plane.h"

namespace reprise {

void validate(const GatherArgs& args) {
  const Contract check = step_contract("gather", args.step);
  check.multiple("from.width", args.from.width, kVectorBytes);
  check.rows("from", args.from, args.from.width);
  check.rows("to", args.to, args.from.width);
  // The bucket bounds `to` alone, so only the first row of each is known to exist.
  Contract("gather").apart("to", args.to, "from", args.from);
}

PageStrips strips_of(const AttentionShape& shape) {
  if (shape.kv.is_plain())
    return {2 * shape.kv_heads, static_cast<int32_t>(shape.head_size * sizeof(Bf16))};
  return {kv::code_strips(shape, shape.kv_heads), kVectorBytes,
          kv::scale_strips(shape, shape.kv_heads)};
}

void validate(const SpliceArgs& args) {
  const Contract check = step_contract("splice", args.step);
  check.state("pages", args.pages.blocks.base);
  check_strips(check, args.strips);
}

}  // namespace reprise
