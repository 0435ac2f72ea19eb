#pragma once

#include <span>
#include <unordered_map>

#include "kernels/support/random.h"
#include "tools/simulate/traffic.h"

namespace reprise::simulate {

/// Finds the longest prefix that a sequence of symbols shares with any earlier one. Each shared
/// symbol is stored once.
template <typename Symbol>
class PrefixIndex {
 public:
  struct Match {
    /// The first sequence that had that prefix.
    RequestIndex owner = kNoRequest;
    int32_t length = 0;
  };

  Match add(RequestIndex index, int32_t salt, std::span<const Symbol> symbols) {
    Match match;
    while (match.length < std::ssize(symbols)) {
      const std::span<const Symbol> rest = symbols.subspan(match.length);
      const auto [entry, is_new] =
          branches_.try_emplace({match.owner, match.length, salt, rest[0]});
      Branch& branch = entry->second;
      if (is_new) {
        branch = {index, {rest.begin(), rest.end()}};
        break;
      }
      match.owner = branch.owner;
      match.length += std::ranges::mismatch(rest, branch.symbols).in1 - rest.begin();
    }
    return match;
  }

 private:
  struct Fork {
    RequestIndex from;
    int32_t position;
    int32_t salt;
    Symbol first;

    bool operator==(const Fork&) const = default;
  };
  struct ForkHash {
    size_t operator()(const Fork& fork) const {
      return random_bits(random_bits(random_bits(fork.from, fork.position), fork.salt), fork.first);
    }
  };
  struct Branch {
    RequestIndex owner = kNoRequest;
    std::vector<Symbol> symbols;
  };

  std::unordered_map<Fork, Branch, ForkHash> branches_;
};

}  // namespace reprise::simulate
