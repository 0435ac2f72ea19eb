#include "kernels/attention/attention.h"

#include "kernels/device/shared_checks.h"
#include "kernels/kv/coded_plane.h"
#include "kernels/step/step_plan.h"

namespace reprise {

size_t AttentionShape::page_bytes() const {
  return size_t{kv::kCodeStripBytes} * kv::code_strips(*this, kv_heads) +
         size_t{kv::kScaleStripBytes} * kv::scale_strips(*this, kv_heads);
}

void validate(const AttentionArgs& args) {
  const Contract check = step_contract("attention", args.step);
  check_shape(check, args.shape);
  if (args.picked) {
    check_key_blocks(check, args.key_blocks);
    check.within("query_heads / kv_heads", args.shape.group(), 1, kSplitQueryRows);
    check.within("picked.width", args.picked.width, 1, kMaxPickedKeys / args.key_blocks.size);
    check.unaligned_rows("picked", args.picked, args.picked.width);
    if (args.hides_first_key) check.refuse("sparse attention hides the first key by a delay");
  } else {
    check.equal("step.limits.query_group", args.step.limits.query_group, args.shape.group());
  }
  check.rows("q", args.q, args.shape.query_width());
  if (args.gate) check.rows("gate", args.gate, args.shape.query_width());
  if (args.hides_first_key && !args.step.decode_only)
    check.refuse("only a decode step can hide the first key");
  check.finite("scale", args.scale);
  check.state("pages", args.pages.base);
  check.address("workspace", args.workspace);
  check.rows("y", args.y, args.shape.query_width());
  check.apart("y", args.y, "q", args.q);
  check.apart("y", args.y, "gate", args.gate);
}

}  // namespace reprise
