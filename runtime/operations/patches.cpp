#include "kernels/patches/patches.h"

#include "runtime/operations/definition.h"

namespace reprise::operations {
namespace {

struct Patches {
  static constexpr std::string_view kName = "patches";
  static constexpr OperandSlot kOperands[] = {writes("y")};
  // The bounds are for whoever resizes an image.
  static constexpr AttributeSlot kAttributes[] = {count("side"),         count("frames"),
                                                  list("means"),         list("deviations"),
                                                  count("least_pixels"), count("most_pixels")};

  static void verify(const CheckedOperation& op) {
    const int32_t side = op.count("side");
    expect_between("side", side, 14, 64);
    expect_multiple("side", side, 2);
    expect_between("frames", op.count("frames"), 1, 4);
    expect_equal("the number of means", op.length("means"), kColours);
    expect_equal("the number of deviations", op.length("deviations"), kColours);
    expect_between("least_pixels", op.count("least_pixels"), 1, op.count("most_pixels"));
    op.expect_rows("y", kBf16, kColours * op.count("frames") * side * side);
  }

  static PatchesArgs bind(const BoundOperation& op) {
    return {.rows = op.row_count(),
            .grid = op.grid(),
            .pixels = op.pixels(),
            .side = op.count("side"),
            .frames = op.count("frames"),
            .means = op.list("means"),
            .deviations = op.list("deviations"),
            .y = op.rows<Bf16>("y")};
  }
};

}  // namespace

constinit const OperationKind patches = kind_of<Patches>();

}  // namespace reprise::operations
