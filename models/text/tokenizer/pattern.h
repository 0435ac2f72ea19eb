#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace reprise::tokenization {

/// A regular expression of a `tokenizer.json`. Those are written for Oniguruma: syntax that PCRE2
/// would read differently is translated or refused. Threads may share one.
class Pattern {
 public:
  explicit Pattern(std::string_view expression);
  static Pattern literal(std::string_view valid);

  /// The first match that starts at or after `from`, or an empty view at the end of `valid`.
  /// `valid` is UTF-8, which is not checked again: that would read all of it for every match.
  std::string_view find(std::string_view valid, size_t from = 0) const;

  /// The same, where more text may follow. If that could change the result, it is an empty view at
  /// the first place where a match could then start.
  std::string_view find_final(std::string_view valid, size_t from) const;
  bool looks_behind() const;

 private:
  std::string_view search(std::string_view valid, size_t from, uint32_t options) const;

  std::shared_ptr<pcre2_real_code_8> code_;
  std::string name_;
};

}  // namespace reprise::tokenization
