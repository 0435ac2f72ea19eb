#include "models/text/tokenizer/pattern.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <new>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "kernels/support/format.h"
#include "models/text/tokenizer/unicode_versions.h"
#include "models/text/tokenizer/utf8.h"

namespace reprise::tokenization {
namespace {

// Unicode's White_Space. PCRE2's \s also takes U+180E.
constexpr std::string_view kSpaces =
    R"(\t-\r \x{85}\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})";

/// Rewrites Oniguruma's Ruby syntax for PCRE2, and admits only what both then read alike.
class Translator {
 public:
  explicit Translator(std::string_view expression) : expression_(expression), rest_(expression) {}

  std::string translate() {
    while (!rest_.empty()) {
      if (rest_[0] == '\\') {
        translate_escape();
      } else if (in_class_) {
        refuse_any({"[", "&&"});
        in_class_ = rest_[0] != ']';
        copy(1);
      } else {
        translate_operator();
      }
    }
    return output_;
  }

 private:
  void translate_operator() {
    // Anchors and {n,m}+ mean other things to PCRE2. A repeated group could take exponential time,
    // and stack for every repetition.
    refuse_any({"^", "$", "}+", "}?", "{,", "(*", "[]", "[^]", ")*", ")+", "){"});
    if (rest_.starts_with("(?")) {
      for (const std::string_view group : {"(?:", "(?i:", "(?=", "(?!", "(?>", "(?<=", "(?<!"}) {
        if (rest_.starts_with(group)) return copy(group.size());
      }
      refuse(rest_.substr(0, 3));
    }
    in_class_ = rest_[0] == '[';
    copy(1);
  }

  void translate_escape() {
    constexpr std::string_view kSameInBoth = R"(tnrfdD !"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)";
    const char kind = rest_.size() > 1 ? rest_[1] : '\0';
    const size_t brace = rest_.find('}');
    const bool has_braces = rest_.size() > 2 && rest_[2] == '{' && brace != std::string_view::npos;
    if (kind == 's' || kind == 'S') {
      replace_by_class(2, kSpaces, kind == 'S');
    } else if ((kind == 'p' || kind == 'P') && has_braces) {
      const std::string_view name = rest_.substr(3, brace - 3);
      // Longer names are scripts, whose members differ, or properties that only one engine knows.
      if (name.size() > 2) refuse(rest_.substr(0, brace + 1));
      replace_by_class(brace + 1, category_members(name), kind == 'P');
    } else if (kind == 'x' && has_braces) {
      copy(brace + 1);
    } else if (kSameInBoth.find(kind) != std::string_view::npos) {
      copy(2);
    } else {
      refuse(rest_.substr(0, 2));
    }
  }

  static std::string category_members(std::string_view name) {
    std::string members = text("\\p{{{}}}", name);
    for (const CodeRange& range : added_since_unicode_14(name)) {
      members += text("\\x{{{:X}}}-\\x{{{:X}}}", uint32_t{range.first}, uint32_t{range.last});
    }
    return members;
  }

  void replace_by_class(size_t length, std::string_view members, bool negated) {
    if (in_class_ && negated) refuse(rest_.substr(0, length));
    output_ += in_class_ ? std::string(members) : text("[{}{}]", negated ? "^" : "", members);
    rest_.remove_prefix(length);
  }

  void copy(size_t length) {
    output_ += rest_.substr(0, length);
    rest_.remove_prefix(length);
  }

  void refuse_any(std::initializer_list<std::string_view> constructs) const {
    for (const std::string_view construct : constructs) {
      if (rest_.starts_with(construct)) refuse(construct);
    }
  }

  [[noreturn]] void refuse(std::string_view construct) const {
    fail("the pattern {} uses {} at offset {}, which is not supported", quoted_excerpt(expression_),
         quoted_excerpt(construct), expression_.size() - rest_.size());
  }

  std::string_view expression_;
  std::string_view rest_;
  std::string output_;
  bool in_class_ = false;
};

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 128> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

struct MatchState {
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

// The published patterns take a few steps for each byte of a run, so a fixed limit would refuse a
// long one.
uint32_t step_limit(size_t bytes) {
  return std::min<size_t>(1'000'000 + 32 * bytes, std::numeric_limits<uint32_t>::max());
}

}  // namespace

Pattern::Pattern(std::string_view expression) : name_(quoted_excerpt(expression)) {
  constexpr size_t kMaxBytes = 4096;
  if (expression.size() > kMaxBytes) {
    fail("the pattern {} has {} bytes; the limit is {}", name_, grouped(expression.size()),
         grouped(kMaxBytes));
  }
  const std::string source = Translator(expression).translate();
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                            PCRE2_UTF | PCRE2_UCP, &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_) fail("the pattern {} is not valid: {}", name_, describe(error));
  uint32_t matches_empty = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_MATCHEMPTY, &matches_empty);
  if (matches_empty != 0)
    fail("the pattern {} can match empty text, which is not supported", name_);
  // Where the system forbids generated code this fails, and matching is interpreted.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
}

Pattern Pattern::literal(std::string_view valid) {
  std::string expression;
  while (!valid.empty()) {
    const Character character = first_character(valid);
    expression += text("\\x{{{:X}}}", uint32_t{character.code});
    valid.remove_prefix(character.length);
  }
  return Pattern(expression);
}

bool Pattern::looks_behind() const {
  uint32_t characters = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_MAXLOOKBEHIND, &characters);
  return characters != 0;
}

std::string_view Pattern::find(std::string_view valid, size_t from) const {
  return search(valid, from, 0);
}

std::string_view Pattern::find_final(std::string_view valid, size_t from) const {
  return search(valid, from, PCRE2_PARTIAL_HARD);
}

std::string_view Pattern::search(std::string_view valid, size_t from, uint32_t options) const {
  thread_local const MatchState state;
  if (!state.data || !state.context) throw std::bad_alloc();
  pcre2_set_match_limit(state.context.get(), step_limit(valid.size() - from));
  const int status =
      pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(valid.data()), valid.size(), from,
                  PCRE2_NO_UTF_CHECK | options, state.data.get(), state.context.get());
  if (status == PCRE2_ERROR_NOMATCH) return valid.substr(valid.size());
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(state.data.get());
  if (status == PCRE2_ERROR_PARTIAL) return valid.substr(bounds[0], 0);
  if (status < 0)
    fail("the tokenizer's pattern {} gave up on this text: {}", name_, describe(status));
  return valid.substr(bounds[0], bounds[1] - bounds[0]);
}

}  // namespace reprise::tokenization
