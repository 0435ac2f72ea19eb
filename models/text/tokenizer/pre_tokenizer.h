#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "models/text/tokenizer/pattern.h"

namespace reprise::tokenization {

/// Cuts text into words, across whose edges nothing is merged. Each step works on the pieces that
/// the one before it left.
class PreTokenizer {
 public:
  /// Which pieces a split passes on.
  enum class Keep { kAll, kMatches, kGaps };
  using Visit = std::function<void(std::string_view word)>;

  void add_split(Pattern pattern, Keep keep);
  void add_digits(bool individual_digits);
  void add_byte_level(bool add_prefix_space, bool use_regex);

  void for_each_word(std::string_view valid, const Visit& visit) const { run(0, valid, visit); }

  /// Where the words end that no continuation of `valid` can change, and from where the rest is cut
  /// as if it stood alone. 0 if a step depends on where its text begins.
  size_t settled_bytes(std::string_view valid) const;

 private:
  struct Step {
    /// Without a pattern, the step puts a space before each piece that lacks one.
    std::optional<Pattern> pattern;
    Keep keep = Keep::kAll;
  };

  void run(size_t index, std::string_view piece, const Visit& visit) const;

  std::vector<Step> steps_;
};

}  // namespace reprise::tokenization
