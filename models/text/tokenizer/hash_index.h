#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace reprise::tokenization {

inline constexpr int32_t kNone = -1;

/// Finds entries that the caller keeps in an array. It is one flat block, so that a quarter of a
/// million entries cost no allocation each.
class HashIndex {
 public:
  /// Takes at most `capacity` entries.
  explicit HashIndex(size_t capacity = 0) : slots_(std::bit_ceil(2 * capacity + 2), kNone) {}

  /// The entry that `is_wanted` accepts, or kNone.
  template <typename Predicate>
  int32_t find(uint64_t hash, const Predicate& is_wanted) const {
    return slots_[locate(hash, is_wanted)];
  }

  /// Adds `entry`, in place of the one that `is_same` accepts if there is one.
  template <typename Predicate>
  void put(uint64_t hash, const Predicate& is_same, int32_t entry) {
    slots_[locate(hash, is_same)] = entry;
  }

 private:
  template <typename Predicate>
  size_t locate(uint64_t hash, const Predicate& is_wanted) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    size_t slot = hash * kGoldenRatio >> (64 - std::countr_zero(slots_.size()));
    while (slots_[slot] != kNone && !is_wanted(slots_[slot]))
      slot = (slot + 1) & (slots_.size() - 1);
    return slot;
  }

  std::vector<int32_t> slots_;
};

}  // namespace reprise::tokenization
