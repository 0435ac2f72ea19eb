#include "kernels/linear/linear.h"

#include "kernels/device/shared_checks.h"

namespace reprise {

void validate(const LinearArgs& args) {
  const Contract check("linear", args.rows);
  const Matrix& weight = args.weight;
  check_matrix(check, weight);
  check.rows("x", args.x, weight.columns);
  if (args.y && args.y_fp32) check.refuse("y and y_fp32 are both set; exactly one must be");
  if (!args.y && !args.y_fp32) check.refuse("y and y_fp32 are both null; exactly one must be set");
  if (weight.gated && args.bias != nullptr) check.refuse("a gated matrix takes no bias");
  if (weight.gated && args.y_fp32) check.refuse("a gated product cannot be written to y_fp32");
  if (args.bias != nullptr) check.address("bias", args.bias);

  const std::string_view field = args.y ? "y" : "y_fp32";
  const RowsLayout output = args.y ? RowsLayout(args.y) : RowsLayout(args.y_fp32);
  check.rows(field, output, weight.gated ? weight.rows / 2 : weight.rows);
  check.apart(field, output, "x", args.x);
  if (args.y_holds != LinearArgs::Held::kNothing) check.refuse("y_holds is set");
  if (!args.is_grouped()) return;
  check.address("segments", args.segments);
  check.within("groups.count", args.groups.count, 1, INT32_MAX);
  check.address("groups.data", static_cast<const void*>(args.groups.data), sizeof(void*));
  if (weight.has_two_encodings())
    check.address("groups.up_data", static_cast<const void*>(args.groups.up_data), sizeof(void*));
  if (args.bias != nullptr) check.refuse("a grouped product takes no bias");
}

std::array<LinearArgs, 2> halves_of(const LinearArgs& args) {
  LinearArgs gate = args;
  LinearArgs up = args;
  gate.weight = args.weight.gate_half();
  up.weight = args.weight.up_half();
  up.groups.data = args.groups.up_data;
  if (up.weight.is_packed()) {
    up.y_holds = LinearArgs::Held::kGate;
    return {gate, up};
  }
  gate.y_holds = LinearArgs::Held::kUp;
  return {up, gate};
}

}  // namespace reprise
