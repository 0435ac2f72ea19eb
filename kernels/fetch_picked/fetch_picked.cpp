#include "kernels/fetch_picked/fetch_picked.h"

#include "kernels/device/shared_checks.h"

namespace reprise {

void validate(const FetchPickedArgs& args) {
  const Contract check = step_contract("fetch_picked", args.step);
  check_key_blocks(check, args.blocks);
  check.within("picked.width", args.picked.width, 1, kMaxPickedKeys / args.blocks.size);
  check.unaligned_rows("picked", args.picked, args.picked.width);
  check.state("pages", args.pages.base);
  check_strips(check, args.strips);
  check.equal("the positions of an entry", args.strips.entries.positions, 1);
  check.within("cache.sets", args.cache.sets, 1, INT32_MAX / LineCache::kWays);
  check.address("cache.tags", args.cache.tags);
  check.address("cache.lines", args.cache.lines);
}

}  // namespace reprise
