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

SpliceArgs splice_of(const Step& step, Blocks pages, const AttentionShape& shape) {
  if (shape.kv.is_plain())
    return {step, pages, 2 * shape.kv_heads, static_cast<int32_t>(shape.head_size * sizeof(Bf16))};
  return {step, pages, kv::code_strips(shape, shape.kv_heads), kVectorBytes,
          kv::scale_strips(shape, shape.kv_heads)};
}

void validate(const SpliceArgs& args) {
  const Contract check = step_contract("splice", args.step);
  check.state("pages", args.pages.base);
  check.within("planes", args.planes, 1, INT32_MAX);
  check.within("scale_planes", args.scale_planes, 0, INT32_MAX / kPageRows);
  check.multiple("row_bytes", args.row_bytes, kVectorBytes);
}

}  // namespace reprise
