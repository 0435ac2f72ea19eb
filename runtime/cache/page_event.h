#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "kernels/step/token.h"
#include "kernels/support/random.h"
#include "runtime/support/hash.h"

namespace reprise {

/// A whole page has come into the cache's memory, or has left it. It is for routers, so its hashes
/// can misdirect a request and never change an answer.
struct PageEvent {
  uint64_t hash = 0;
  /// Empty if it has left. The other fields are then not set.
  std::span<const TokenId> tokens;
  /// Absent for a sequence's first page.
  std::optional<uint64_t> parent;
  std::string_view salt;
};

/// Routers take no negative ids, which the keys of images are.
inline TokenId as_routed(TokenId token) { return token < 0 ? ~token : token; }

/// What stands for the page before a sequence's first.
inline uint64_t root_hash(std::string_view salt) {
  return hash_bytes(std::as_bytes(std::span(salt)));
}

/// It has 63 bits, which every reader of integers takes.
inline uint64_t page_hash(uint64_t before, std::span<const TokenId> tokens) {
  return scramble(before + hash_bytes(std::as_bytes(tokens))) >> 1;
}

}  // namespace reprise
