#pragma once

#include <string_view>
#include <vector>

#include "kernels/step/token.h"

namespace reprise {

enum class Tier : uint8_t { kNone, kDevice, kRam, kDisk, kRemote };
inline constexpr size_t kTiers = 5;

/// Whether it is one of a ColdStore.
inline bool is_cold(Tier tier) { return tier >= Tier::kDisk; }

/// Why tokens that matched were prefilled again.
enum class Gap : uint8_t {
  kNone,
  /// The last token's logits are needed, and logits are not kept.
  kLastToken,
  /// No checkpoint was stored at the end of the match, or it has been evicted.
  kNoCheckpoint,
  /// The match is shorter than CacheSettings::shortest_match.
  kShortMatch,
  /// The prompt is to be scored, and its log-probabilities past the mount are not kept.
  kUnscored,
  /// There was no room on the device for what RAM or the disk holds.
  kNoMemory,
  kCacheOff,
  /// Prefill was expected to be quicker than the disk, or than the shared tier.
  kSlowDisk,
};

struct Hit {
  /// How many of the prompt's first tokens the cache holds.
  int32_t matched = 0;
  /// Where prefill resumed.
  int32_t position = 0;
  /// The slowest tier that any of the mount came from.
  Tier tier = Tier::kNone;
  Gap gap = Gap::kNone;
};

inline std::string_view name_of(Tier tier) {
  constexpr std::string_view kNames[] = {"none", "device", "ram", "disk", "remote"};
  return kNames[static_cast<size_t>(tier)];
}

inline std::string_view name_of(Gap gap) {
  constexpr std::string_view kNames[] = {"none",     "last_token", "no_checkpoint", "short_match",
                                         "unscored", "no_memory",  "cache_off",     "slow_disk"};
  return kNames[static_cast<size_t>(gap)];
}

/// A token with the model's own log-probability, and the likeliest tokens in its place.
struct ScoredToken {
  TokenLogprob chosen{};
  std::vector<TokenLogprob> top;
};

}  // namespace reprise
