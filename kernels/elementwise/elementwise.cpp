#include "kernels/elementwise/elementwise.h"

#include "kernels/support/contract.h"

namespace reprise {
namespace {

void check_two_to_one(const Contract& check, RowsLayout x, const char* second_name,
                      RowsLayout second, const char* result_name, RowsLayout result) {
  check.multiple("x.width", x.width, 8);
  check.rows("x", x, x.width);
  check.rows(second_name, second, x.width);
  check.rows(result_name, result, x.width);
  check.apart(result_name, result, "x", x);
  check.apart(result_name, result, second_name, second);
}

}  // namespace

void validate(const AddArgs& args) {
  check_two_to_one({"add", args.rows}, args.x, "addend", args.addend, "sum", args.sum);
}

void validate(const AddConstantArgs& args) {
  const Contract check("add_constant", args.rows);
  check.multiple("x.width", args.x.width, 8);
  check.rows("x", args.x, args.x.width);
  check.address("values", args.values);
  check.rows("sum", args.sum, args.x.width);
  check.apart("sum", args.sum, "x", args.x);
}

void validate(const GeluArgs& args) {
  const Contract check("gelu", args.rows);
  check.multiple("x.width", args.x.width, 8);
  check.rows("x", args.x, args.x.width);
  check.rows("y", args.y, args.x.width);
  if (args.y.data != args.x.data || args.y.pitch != args.x.pitch)
    check.apart("y", args.y, "x", args.x);
}

void validate(const ScaleArgs& args) {
  const Contract check("scale", args.rows);
  check.finite("factor", args.factor);
  const RowsLayout x = args.x ? RowsLayout(args.x) : RowsLayout(args.x_fp32);
  const RowsLayout y = args.x ? RowsLayout(args.y) : RowsLayout(args.y_fp32);
  check.unaligned_rows("x", x, x.width);
  check.unaligned_rows("y", y, x.width);
  check.apart("y", y, "x", x);
}

void validate(const GateArgs& args) {
  check_two_to_one({"gate", args.rows}, args.x, "gate", args.gate, "y", args.y);
}

}  // namespace reprise
