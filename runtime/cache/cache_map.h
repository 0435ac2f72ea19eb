#pragma once

#include <vector>

#include "runtime/cache/hit.h"
#include "runtime/cache/ladder.h"

namespace reprise {

struct CacheNode;

/// The shape of one salt's tree, in positions. It has no token.
struct CacheMap {
  /// The pages from the end of the span before it.
  struct Span {
    int32_t end;
    Tier tier;
  };

  struct Point {
    int32_t position;
    Reason reason;
    Tier tier;
    int32_t mounts;
  };

  /// The tokens from one fork to the next.
  struct Branch {
    /// An earlier branch, or -1.
    int32_t parent;
    int32_t start;
    std::vector<Span> spans;
    std::vector<Point> checkpoints;
    /// The last position that the disk or the shared tier is to keep as well, or 0.
    int32_t lasting = 0;
  };

  /// Depth first, and at each fork the branch that was used last comes first.
  std::vector<Branch> branches;
  /// The tree is larger than is worth a step's wait.
  bool is_partial = false;
};

CacheMap map_of(const CacheNode& root);

}  // namespace reprise
