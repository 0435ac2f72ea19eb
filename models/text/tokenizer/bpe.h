#pragma once

#include <cstdint>
#include <vector>

#include "models/text/tokenizer/hash_index.h"

namespace reprise::tokenization {

/// The rules of byte-pair encoding.
class Merges {
 public:
  struct Rule {
    int32_t left;
    int32_t right;
    int32_t merged;
  };

  /// A rule's rank is its place in `rules`. Of two rules for one pair, the later counts.
  explicit Merges(std::vector<Rule> rules = {});

  /// kNone if the pair has no rule.
  int32_t rank(int32_t left, int32_t right) const;
  int32_t merged(int32_t rank) const { return rules_[rank].merged; }

 private:
  std::vector<Rule> rules_;
  HashIndex index_;
};

/// Merges the tokens of one word after another: always the pair of lowest rank, and the leftmost of
/// those. It keeps its buffers between words, so each thread needs its own.
class Merger {
 public:
  explicit Merger(const Merges& merges) : merges_(merges) {}

  /// Adds a token to the current word.
  void push(int32_t id);
  /// Ends the word, and appends what it merges into.
  void finish(std::vector<int32_t>& ids);

 private:
  /// A token in a list that is linked by position.
  struct Symbol {
    int32_t id;
    int32_t previous;
    int32_t next;
    /// Of the pair that this symbol starts.
    int32_t rank;
  };

  void merge_by_scanning();
  void merge_by_rank();
  void merge_at(int32_t position);
  void update_rank(int32_t position);

  const Merges& merges_;
  std::vector<Symbol> symbols_;
};

}  // namespace reprise::tokenization
