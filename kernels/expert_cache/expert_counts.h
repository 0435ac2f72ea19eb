#pragma once

#include <cstdint>

namespace reprise {

struct ExpertCounts {
  /// An expert counts once in a step, however many rows take it. A hit is in a slot by then.
  int64_t hits = 0;
  int64_t misses = 0;
  int64_t fetched_bytes = 0;

  ExpertCounts operator-(const ExpertCounts& earlier) const {
    return {hits - earlier.hits, misses - earlier.misses, fetched_bytes - earlier.fetched_bytes};
  }
};

}  // namespace reprise
