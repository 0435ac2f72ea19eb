#pragma once

#include <cstddef>

namespace reprise::cpu {

inline constexpr size_t kLineBytes = 64;

/// Memory that a thread will read soon. It may be empty.
struct Upcoming {
  const void* start = nullptr;
  size_t bytes = 0;
};

/// Asks for memory to be brought into the second cache, all at once.
[[gnu::always_inline]] inline void fetch(const void* start, size_t bytes) {
  for (size_t i = 0; i < bytes; i += kLineBytes)
    __builtin_prefetch(static_cast<const char*>(start) + i, 0, 2);
}

/// Spreads a `fetch` over the steps of a loop that works on something else. It walks the four
/// quarters side by side, which an Intel core reads quicker than one run. Its functions are always
/// inlined: see the warning in simd_loops.h.
class Fetcher {
 public:
  /// With less than a step for each 256 bytes, it skips lines.
  [[gnu::always_inline]] Fetcher(Upcoming upcoming, size_t steps)
      : quarter_(upcoming.bytes / 4),
        advance_((quarter_ + steps - 1) / steps),
        at_(static_cast<const char*>(upcoming.start)),
        end_(at_ + quarter_) {}

  [[gnu::always_inline]] void step() {
    if (at_ >= end_) return;
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; ++i) __builtin_prefetch(at_ + i * quarter_, 0, 2);
    at_ += advance_;
  }

 private:
  size_t quarter_;
  size_t advance_;
  const char* at_;
  const char* end_;
};

}  // namespace reprise::cpu
