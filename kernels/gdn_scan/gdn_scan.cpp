#include "kernels/gdn_scan/gdn_scan.h"

#include "kernels/device/shared_checks.h"

namespace reprise {

void validate(const GdnScanArgs& args) {
  const Contract check = step_contract("gdn_scan", args.step);
  check_shape(check, args.shape);
  check.rows("qkv", args.qkv, args.shape.conv_width());
  check.unaligned_rows("a", args.a, args.shape.value_heads);
  check.unaligned_rows("b", args.b, args.shape.value_heads);
  check.address("a_log", args.a_log);
  check.address("dt_bias", args.dt_bias);
  check.state("states", args.states.base);
  check.state("handoffs", args.handoffs.base);
  check.state("scan_rows", args.scan_rows.base);
  check.state("solved_rows", args.solved_rows.base);
  check.address("workspace", args.workspace);
  check.rows("y", args.y, args.shape.value_width());
  check.apart("y", args.y, "qkv", args.qkv);
  check.apart("y", args.y, "a", args.a);
  check.apart("y", args.y, "b", args.b);
}

}  // namespace reprise
