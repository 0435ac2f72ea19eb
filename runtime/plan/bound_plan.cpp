#include "runtime/plan/bound_plan.h"

#include <algorithm>

#include "runtime/plan/merge.h"

namespace reprise {

BoundPlan share_nothing(const BoundPlan& bound) {
  return {lower(share_nothing(merge_prefixes(tree_of(bound.plan)))), bound.cache_salt, bound.images,
          bound.adapter, bound.captions};
}

int64_t longest_sequence(const BoundPlan& bound) {
  std::vector<int64_t> lengths;
  lengths.reserve(bound.plan.ops.size());
  for (const LoweredOp& op : bound.plan.ops)
    lengths.push_back((op.input == kNoNode ? 0 : lengths[op.input]) + std::ssize(op.piece.tokens));
  return lengths.empty() ? 0 : std::ranges::max(lengths);
}

}  // namespace reprise
