#include "tools/run/answer.h"

#include <cmath>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "tools/output.h"

namespace reprise {
namespace {

OrderedJson logprobs_of(const std::vector<ScoredToken>& tokens) {
  OrderedJson list = OrderedJson::array();
  for (const ScoredToken& token : tokens) list.push_back(shortest(token.chosen.logprob));
  return list;
}

OrderedJson top_logprobs_of(const std::vector<ScoredToken>& tokens) {
  OrderedJson lists = OrderedJson::array();
  for (const ScoredToken& token : tokens) {
    OrderedJson& list = lists.emplace_back(OrderedJson::array());
    for (const auto [id, logprob] : token.top)
      list.push_back({{"id", id}, {"logprob", shortest(logprob)}});
  }
  return lists;
}

}  // namespace

AnswerText::AnswerText(const std::optional<Tokenizer>& tokenizer, std::vector<std::string> stops)
    : stops_(std::move(stops)) {
  if (tokenizer) decoder_.emplace(*tokenizer);
}

bool AnswerText::push(TokenId token) {
  if (!decoder_) return true;
  text_ += stops_.push(decoder_->push(token));
  return !stops_.found();
}

void AnswerText::finish() {
  if (!decoder_) return;
  text_ += stops_.push(decoder_->finish());
  text_ += stops_.finish();
}

void add_hit_and_timings(OrderedJson& answer, const Generation& generation) {
  const Hit& hit = generation.hit;
  answer["cache"] = {{"matched_tokens", hit.matched},
                     {"mount_position", hit.position},
                     {"tier", name_of(hit.tier)},
                     {"gap", name_of(hit.gap)}};
  answer["timings"] = {{"prefill_ms", to_microseconds(generation.prefill_ms)},
                       {"decode_ms", to_microseconds(generation.decode_ms)}};
  if (generation.drafted_tokens == 0) return;
  answer["timings"].update({{"drafted_tokens", generation.drafted_tokens},
                            {"accepted_tokens", generation.accepted_tokens}});
}

std::string answer_line(const GenerationRequest& request, const Generation& generation,
                        const std::string& answer) {
  const std::vector<TokenId> tokens = tokens_of(generation);
  OrderedJson line = {
      {"text", answer},
      {"tokens", tokens},
      {"finish_reason", generation.finish_reason == FinishReason::kStop ? "stop" : "length"},
      {"logits_hash", text("{:016x}", generation.logits_hash)},
      {"token_logprobs", logprobs_of(generation.tokens)}};
  if (request.top_logprobs > 0) line["top_logprobs"] = top_logprobs_of(generation.tokens);
  if (request.prompt_logprobs) line["prompt_logprobs"] = logprobs_of(generation.prompt_scores);
  if (request.prompt_logprobs > 0) {
    line["prompt_top_logprobs"] = top_logprobs_of(generation.prompt_scores);
  }
  if (request.sampling.temperature > 0) line["seed"] = request.sampling.seed;
  line["usage"] = {{"prompt_tokens", generation.prompt_tokens},
                   {"cached_tokens", generation.hit.position},
                   {"completion_tokens", tokens.size()}};
  add_hit_and_timings(line, generation);
  return as_line(line);
}

}  // namespace reprise
