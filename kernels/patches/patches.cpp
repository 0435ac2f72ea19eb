#include "kernels/patches/patches.h"

#include "kernels/support/contract.h"

namespace reprise {
namespace {

Contract grid_contract(std::string_view operation, RowCount rows, PatchGrid grid) {
  const Contract check(operation, rows);
  check.multiple("grid.rows", grid.rows, kMergedSide);
  check.multiple("grid.columns", grid.columns, kMergedSide);
  check.equal("the grid's size", int64_t{grid.rows} * grid.columns, rows.capacity);
  return check;
}

}  // namespace

void validate(const PatchesArgs& args) {
  const Contract check = grid_contract("patches", args.rows, args.grid);
  check.address("pixels", args.pixels, 1);
  check.multiple("side", args.side, 2);
  check.within("frames", args.frames, 1, INT32_MAX);
  check.address("means", args.means);
  check.address("deviations", args.deviations);
  check.rows("y", args.y, int64_t{kColours} * args.frames * args.side * args.side);
}

void validate(const AddPositionsArgs& args) {
  const Contract check = grid_contract("add_positions", args.rows, args.grid);
  check.rows("x", args.x, args.x.width);
  check.address("table", args.table);
  check.within("side", args.side, 1, INT16_MAX);
  check.rows("sum", args.sum, args.x.width);
  check.apart("sum", args.sum, "x", args.x);
}

void validate(const PatchRopeArgs& args) {
  const Contract check = grid_contract("patch_rope", args.rows, args.grid);
  check.multiple("head_size", args.head_size, 8);
  check.within("head_size", args.head_size, 8, kMaxPatchHeadSize);
  check.multiple("x.width", args.x.width, 3 * args.head_size);
  check.address("frequencies", args.frequencies);
  check.rows("x", args.x, args.x.width);
  check.rows("y", args.y, args.x.width);
  if (args.y.data != args.x.data || args.y.pitch != args.x.pitch)
    check.apart("y", args.y, "x", args.x);
}

void validate(const MergePatchesArgs& args) {
  const Contract check("merge_patches", args.rows);
  check.multiple("x.width", args.x.width, 8);
  check.rows("x", args.x, args.x.width);
  check.rows("y", args.y, int64_t{kMergedPatches} * args.x.width);
}

}  // namespace reprise
