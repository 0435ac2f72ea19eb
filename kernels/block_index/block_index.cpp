#include "kernels/block_index/block_index.h"

#include "kernels/device/shared_checks.h"

namespace reprise {
namespace {

void check_index(const Contract& check, KeyBlocks blocks, int32_t head_size) {
  check_key_blocks(check, blocks);
  check.multiple("the size of a head", head_size, 32);
  check.within("the size of a head", head_size, 1, kMaxIndexHeadSize);
}

}  // namespace

void validate(const PoolKeysArgs& args) {
  const Contract check = step_contract("pool_keys", args.step);
  check_index(check, args.blocks, args.x.width);
  check.within("step.limits.window", args.step.limits.window, args.blocks.size - 1, kMaxWindow);
  check.rows("x", args.x, args.x.width);
  check.address("norm", args.norm);
  check.finite("weight_offset", args.weight_offset);
  check.not_negative("epsilon", args.epsilon);
  check.address("frequencies", args.frequencies);
  check.within("pairs", args.pairs, 1, args.x.width / 2);
  check.finite("rotation_scale", args.rotation_scale);
  check.state("kept_rows", args.kept_rows.base);
  check.rows("y", args.y, args.x.width);
  check.apart("y", args.y, "x", args.x);
}

void validate(const IndexAppendArgs& args) {
  const Contract check = step_contract("index_append", args.step);
  check_index(check, args.blocks, args.x.width);
  check.rows("x", args.x, args.x.width);
  check.state("pages", args.pages.blocks.base);
}

void validate(const PickBlocksArgs& args) {
  const Contract check = step_contract("pick_blocks", args.step);
  check_index(check, args.blocks, args.head_size);
  check.multiple("q.width", args.q.width, args.head_size);
  check.within("the number of heads", args.heads(), 1, kMaxIndexHeads);
  check.rows("q", args.q, args.q.width);
  check.state("pages", args.pages.blocks.base);
  check.address("workspace", args.workspace);
  check.within("picked.width", args.picked.width, 1, kMaxPickedKeys / args.blocks.size);
  check.unaligned_rows("picked", args.picked, args.picked.width);
  check.apart("picked", args.picked, "q", args.q);
}

}  // namespace reprise
