#pragma once

#include <span>
#include <string_view>

// A model knows the ids that Python's `tokenizers` gave in training. Its normalizer has the tables
// of Unicode 9 and its regular expressions those of Unicode 16, while PCRE2 and utf8proc may have
// any from 14 on. These are the differences.

namespace reprise::tokenization {

/// The code points from `first` to `last`, both included.
struct CodeRange {
  char32_t first;
  char32_t last;
};

/// What Unicode 15 and 16 added to the general category "L", "M" or "N". Empty for any other.
std::span<const CodeRange> added_since_unicode_14(std::string_view category);

/// Whether NFC must leave `code` where and as it is, because Unicode 9 did not have it.
bool is_too_new_to_normalize(char32_t code);

}  // namespace reprise::tokenization
