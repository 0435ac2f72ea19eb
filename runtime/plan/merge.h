#pragma once

// Changes to a plan's shape that change none of its results. The compiler's passes make them, and
// binding makes them again for what the holes brought. Each takes time linear in the plan.

#include "runtime/plan/plan.h"

namespace reprise {

/// A prefix tree: no node is empty or unneeded, and siblings start differently. Once the results
/// with one `from` are all tokens, it becomes the last node that they all share with it.
Plan merge_prefixes(const Plan& plan);

/// Depth first, with each node's largest subtree last. A node's state is then dropped before most
/// of its descendants run, so a replay holds only O(log n) states at a time.
Plan order_nodes(const Plan& plan);

/// Marks as a head each sequence of tokens that a hole or a text continues.
Plan mark_heads(Plan plan);

/// The opposite of merging, for a merged plan of tokens: every result gets a sequence of its own.
Plan share_nothing(const Plan& plan);

}  // namespace reprise
