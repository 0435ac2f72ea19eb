#include "tools/bench/kv_quality.h"

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"

namespace reprise {
namespace {

constexpr int32_t kLongestAnswer = 48;

std::string sentence(uint64_t seed) {
  static constexpr const char* kWords[][8] = {
      {"The farmer", "A child", "The teacher", "My friend", "The driver", "An artist", "The cook",
       "A sailor"},
      {"found", "painted", "carried", "sold", "opened", "cleaned", "lost", "watched"},
      {"a green box", "the old boat", "some bread", "a long rope", "the small door", "a book",
       "the wall", "two chairs"},
      {"by the river.", "in the morning.", "after the rain.", "at the market.", "last winter.",
       "near the hill.", "at night.", "on the road."}};
  std::string joined;
  for (const auto& words : kWords)
    joined += text("{} ", words[random_bits(seed, joined.size()) % 8]);
  return joined;
}

TokenId best_of(std::span<const float> values) {
  return static_cast<TokenId>(std::ranges::max_element(values) - values.begin());
}

void to_logprobs(std::span<float> logits) {
  const float top = logits[best_of(logits)];
  double sum = 0;
  for (const float logit : logits) sum += std::exp(static_cast<double>(logit - top));
  for (float& logit : logits) logit = static_cast<float>(logit - top - std::log(sum));
}

// Each term is at least 0, so rounding in the normalisers cannot outweigh a small divergence.
double divergence(std::span<const float> reference, std::span<const float> other) {
  double sum = 0;
  for (size_t i = 0; i < reference.size(); ++i) {
    const double ratio = static_cast<double>(other[i]) - reference[i];
    sum += std::exp(static_cast<double>(reference[i])) * (std::expm1(ratio) - ratio);
  }
  return sum;
}

}  // namespace

KvQuality::KvQuality(const std::filesystem::path& folder,
                     const std::filesystem::path& chat_template, int32_t tokens,
                     int32_t needles_at_each_depth)
    : text_(folder, chat_template), needles_at_each_depth_(needles_at_each_depth) {
  constexpr const char* kNames[] = {"Ada", "Oslo", "Maria", "Tom"};
  uint64_t seed = 0;
  for (int32_t round = 0; round < needles_at_each_depth; ++round) {
    for (size_t depth = 0; depth < kDepths.size(); ++depth) {
      const char* name = kNames[round % std::size(kNames)];
      std::string code = text("{}", 100000 + random_bits(1, ++seed) % 900000);
      std::string words;
      std::string needle = text("The code of {} is {}. ", name, code);
      for (int64_t used = 0; used < tokens;) {
        if (used * 100 >= int64_t{tokens} * kDepths[depth]) words += std::exchange(needle, {});
        const std::string more = sentence(++seed);
        used += std::ssize(text_.require_tokenizer().encode(" " + more)) - 1;
        words += more;
      }
      add(text("{}{}What is the code of {}?", words, needle, name), std::move(code), depth);
      add(text("Repeat: {}{}{}", sentence(seed + 1), sentence(seed + 2), sentence(seed + 3)), "",
          0);
      seed += 3;
    }
  }
}

void KvQuality::add(const std::string& words, std::string code, size_t depth) {
  const OrderedJson kwargs = {{"enable_thinking", false}};
  const OrderedJson messages = OrderedJson::array({{{"role", "user"}, {"content", words}}});
  questions_.push_back(
      {text_.encode(messages, {.chat_template_kwargs = &kwargs}).tokens, std::move(code), depth});
}

int32_t KvQuality::context() const {
  size_t longest = 0;
  for (const Question& question : questions_) longest = std::max(longest, question.prompt.size());
  return static_cast<int32_t>(longest) + kLongestAnswer;
}

KvQuality::Answer KvQuality::answer(Executor& executor, Prefix slot, TokenId last,
                                    std::span<const TokenId> forced) const {
  Answer answer;
  while (answer.tokens.size() < (forced.empty() ? kLongestAnswer : forced.size())) {
    std::vector<float>& row = answer.logprobs.emplace_back(executor.geometry().vocabulary);
    const Run run{
        .parent = &slot, .tokens = {&last, 1}, .slot = &slot, .reads = {{.position = slot.length}}};
    executor.step({&run, 1}, {.logits = row.data()});
    to_logprobs(row);
    last = answer.tokens.emplace_back(forced.empty() ? best_of(row) : forced[answer.tokens.size()]);
    if (std::ranges::count(text_.stop_tokens(), last) > 0) break;
  }
  return answer;
}

KvQuality::Result KvQuality::measure(Executor& executor) {
  Result result;
  for (Question& question : questions_) {
    Prefix slot;
    for (auto rest = std::span(question.prompt).first(question.prompt.size() - 1); !rest.empty();) {
      const Run run{.parent = &slot,
                    .tokens = rest.first(std::min<size_t>(rest.size(), executor.limits().rows)),
                    .slot = &slot};
      executor.step({&run, 1});
      rest = rest.subspan(run.tokens.size());
    }
    Answer own = answer(executor, slot, question.prompt.back(), {});
    if (!question.code.empty() &&
        text_.require_tokenizer().decode(own.tokens).find(question.code) != std::string::npos)
      ++result.needles[question.depth];
    if (question.reference.tokens.empty()) question.reference = own;
    const Answer& reference = question.reference;
    if (own.tokens != reference.tokens)
      own = answer(executor, slot, question.prompt.back(), reference.tokens);
    for (size_t i = 0; i < reference.tokens.size(); ++i, ++result.positions) {
      result.mean_kl += divergence(reference.logprobs[i], own.logprobs[i]);
      result.agreement += best_of(own.logprobs[i]) == reference.tokens[i] ? 1 : 0;
    }
  }
  result.mean_kl /= static_cast<double>(result.positions);
  result.agreement /= static_cast<double>(result.positions);
  return result;
}

}  // namespace reprise
