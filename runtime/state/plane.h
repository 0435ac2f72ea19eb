#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/step/blocks.h"

namespace reprise {

/// How long a sequence keeps what an operation writes to a plane.
enum class Retention : uint8_t {
  /// An entry for every position or for every few, for good, in pages of 64 positions: keys and
  /// values.
  kPaged,
  /// A row for each of the last few positions: the inputs of a conv.
  kWindow,
  /// One value that takes in each full chunk of 64 positions, and the rows of the open chunk.
  kFolded,
};

/// Part of a page: `count` strips, each with all of the page's entries, of `entry_bytes` each.
struct Strips {
  uint32_t count = 0;
  uint32_t entry_bytes = 0;

  bool operator==(const Strips&) const = default;
};

/// One piece of a sequence's state, as a program declares it. It is all that the packer, the cache
/// and the disk tier know of the operation that owns it.
struct Plane {
  std::string name;
  Retention retention = Retention::kPaged;
  /// Of one page, of one row of a window, or of the folded value.
  uint64_t bytes = 0;

  /// Paged: what a page consists of, in order.
  std::vector<Strips> strips;
  /// Window: how many earlier rows a row may read.
  int32_t window = 0;
  /// Folded: what each position of the open chunk keeps of its inputs, and what a live sequence
  /// also keeps of its intermediate results.
  uint64_t open_row_bytes = 0;
  uint64_t solved_row_bytes = 0;
  /// Paged: which rows write an entry.
  Entries entries;

  /// Whether an entry stands for several positions, as in an index of sparse attention.
  bool is_pooled() const { return entries.positions > 1; }

  bool operator==(const Plane&) const = default;
};

}  // namespace reprise
