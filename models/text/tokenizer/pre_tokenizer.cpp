#include "models/text/tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <string>
#include <utility>

namespace reprise::tokenization {

void PreTokenizer::add_split(Pattern pattern, Keep keep) {
  steps_.push_back({std::move(pattern), keep});
}

void PreTokenizer::add_digits(bool individual_digits) {
  // `tokenizers` asks Rust here, not Oniguruma, and so knows the numbers of Unicode 17 too.
  const std::string digit = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";
  add_split(Pattern(individual_digits ? digit : digit + "+"), Keep::kAll);
}

void PreTokenizer::add_byte_level(bool add_prefix_space, bool use_regex) {
  constexpr std::string_view kGpt2Pattern =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  if (add_prefix_space) steps_.emplace_back();
  if (use_regex) add_split(Pattern(kGpt2Pattern), Keep::kAll);
}

size_t PreTokenizer::settled_bytes(std::string_view valid) const {
  const auto sees_start = [](const Step& step) {
    return !step.pattern || step.pattern->looks_behind();
  };
  if (std::ranges::any_of(steps_, sees_start)) return 0;
  size_t settled = 0;
  // Each step settles its final matches, and leaves the gap after them to the next.
  for (const Step& step : steps_) {
    std::string_view match = step.pattern->find_final(valid, settled);
    for (; !match.empty(); match = step.pattern->find_final(valid, settled)) {
      settled = match.data() + match.size() - valid.data();
    }
    valid = valid.substr(0, match.data() - valid.data());
  }
  return settled;
}

void PreTokenizer::run(size_t index, std::string_view piece, const Visit& visit) const {
  if (piece.empty()) return;
  if (index == steps_.size()) return visit(piece);
  const Step& step = steps_[index];
  if (!step.pattern) {
    return run(index + 1, std::string(piece.starts_with(' ') ? "" : " ").append(piece), visit);
  }
  for (size_t done = 0; done < piece.size();) {
    const std::string_view match = step.pattern->find(piece, done);
    const size_t start = match.data() - piece.data();
    if (step.keep != Keep::kMatches) run(index + 1, piece.substr(done, start - done), visit);
    if (step.keep != Keep::kGaps) run(index + 1, match, visit);
    done = start + match.size();
  }
}

}  // namespace reprise::tokenization
