#pragma once

// Finds how much of a sequence a store has, by asking only whether objects exist. Pages are counted
// from 1, so that page n ends at position 64 n.

#include <functional>

#include "runtime/cache/shared/object.h"

namespace reprise::shared {

/// One round trip: whether the store has that kind of object at the end of each of those pages.
using Probe = std::function<std::vector<char>(ObjectKind, std::span<const int32_t> pages)>;

struct Found {
  /// The first so many are there.
  int32_t pages = 0;
  /// The deepest page at whose end the sequence can resume; 0 if none was found.
  int32_t resumable = 0;
};

/// Looks past page `held`, up to page `last`. A store that has nothing new costs one probe of one
/// object. Otherwise it takes at most 6 probes up to 262,144 tokens, and one more for each 16-fold.
Found search(int32_t held, int32_t last, bool needs_checkpoints, const Probe& probe);

}  // namespace reprise::shared
