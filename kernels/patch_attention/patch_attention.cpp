#include "kernels/patch_attention/patch_attention.h"

#include "kernels/support/contract.h"

namespace reprise {

void validate(const PatchAttentionArgs& args) {
  const Contract check("patch_attention", args.rows);
  check.equal("the grid's size", int64_t{args.grid.rows} * args.grid.columns, args.rows.capacity);
  check.multiple("head_size", args.head_size, 8);
  check.within("head_size", args.head_size, 8, kMaxPatchHeadSize);
  check.multiple("y.width", args.y.width, args.head_size);
  check.rows("x", args.x, int64_t{3} * args.y.width);
  check.rows("y", args.y, args.y.width);
  check.apart("y", args.y, "x", args.x);
}

}  // namespace reprise
