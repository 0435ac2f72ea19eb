#include "models/requests/answer.h"

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/requests/json_output.h"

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

void Answer::add_scores(AnswerUpdate& update) {
  prompt_tokens = update.prompt_tokens;
  cached_tokens = update.cached_tokens;
  if (!update.prompt_scores.empty()) prompt_scores = std::move(update.prompt_scores);
  scores.insert(scores.end(), update.scores.begin(), update.scores.end());
}

bool Answer::starts_part(const Delta& delta) const {
  return delta.kind != Delta::Kind::kArguments &&
         (delta.kind == Delta::Kind::kCall || parts.empty() || parts.back().kind != delta.kind);
}

void Answer::add(const Delta& delta) {
  if (starts_part(delta)) parts.push_back({delta.kind});
  (delta.kind == Delta::Kind::kCall ? parts.back().tool : parts.back().text) += delta.text;
}

void Answer::add(AnswerUpdate update) {
  add_scores(update);
  for (const Delta& delta : update.deltas) add(delta);
  ending = std::move(update.ending);
}

std::string Answer::joined(Delta::Kind kind) const {
  std::string all;
  for (const Part& part : parts) {
    if (part.kind == kind) all += part.text;
  }
  return all;
}

int64_t Answer::calls() const { return std::ranges::count_if(parts, &Part::is_call); }

OrderedJson call_of(const Part& part) {
  return {{"id", "call_" + part.id},
          {"type", "function"},
          {"function", {{"name", part.tool}, {"arguments", part.text}}}};
}

void add_message_fields(OrderedJson& object, const Answer& answer) {
  const std::string content = answer.joined(Delta::Kind::kText);
  object["content"] = content.empty() && answer.calls() > 0 ? OrderedJson() : OrderedJson(content);
  if (const std::string reasoning = answer.joined(Delta::Kind::kReasoning); !reasoning.empty())
    object["reasoning_content"] = reasoning;
  for (const Part& part : answer.parts) {
    if (part.is_call()) object["tool_calls"].push_back(call_of(part));
  }
}

void add_hit_and_timings(OrderedJson& object, const Generation& generation) {
  const Hit& hit = generation.hit;
  object["cache"] = {{"matched_tokens", hit.matched},
                     {"mount_position", hit.position},
                     {"tier", name_of(hit.tier)},
                     {"gap", name_of(hit.gap)}};
  object["timings"] = {{"prefill_ms", to_microseconds(generation.prefill_ms)},
                       {"decode_ms", to_microseconds(generation.decode_ms)}};
  if (const ExpertCounts& experts = generation.experts; experts.hits + experts.misses > 0) {
    object["timings"].update({{"expert_hits", experts.hits},
                              {"expert_misses", experts.misses},
                              {"expert_fetched_bytes", experts.fetched_bytes}});
  }
  if (generation.drafted_tokens == 0) return;
  object["timings"].update({{"drafted_tokens", generation.drafted_tokens},
                            {"accepted_tokens", generation.accepted_tokens}});
}

void add_warnings(OrderedJson& object, std::span<const Warning> warnings) {
  for (const auto& [code, message] : warnings)
    object["warnings"].push_back({{"code", code}, {"message", message}});
}

AnswerFields::AnswerFields(const TextRequest& request)
    : has_top_logprobs(request.generation.top_logprobs > 0),
      prompt_logprobs(request.generation.prompt_logprobs),
      warnings(request.warnings) {
  if (request.generation.sampling.temperature > 0) seed = request.generation.sampling.seed;
}

OrderedJson answer_json(Answer answer, const AnswerFields& fields) {
  const Generation& generation = answer.ending->generation;
  if (generation.finish_reason == FinishReason::kFailed)
    throw Error(generation.error, generation.error_code);
  const std::string hash = text("{:016x}", generation.logits_hash);
  OrderedJson object = {{"text", answer.ending->raw_text}};
  if (answer.calls() > 0 || answer.joined(Delta::Kind::kText) != answer.ending->raw_text) {
    // Ids that come from the logits leave the answer the same in every run.
    for (size_t i = 0; i < answer.parts.size(); ++i) answer.parts[i].id = text("{}{:08x}", hash, i);
    add_message_fields(object, answer);
  }
  object["tokens"] = tokens_of(generation);
  object["finish_reason"] = answer.is_cut_off() ? "length" : "stop";
  object["logits_hash"] = hash;
  object["token_logprobs"] = logprobs_of(generation.tokens);
  if (fields.has_top_logprobs) object["top_logprobs"] = top_logprobs_of(generation.tokens);
  if (fields.prompt_logprobs) object["prompt_logprobs"] = logprobs_of(answer.prompt_scores);
  if (fields.prompt_logprobs > 0)
    object["prompt_top_logprobs"] = top_logprobs_of(answer.prompt_scores);
  if (fields.seed) object["seed"] = *fields.seed;
  object["usage"] = {{"prompt_tokens", generation.prompt_tokens},
                     {"cached_tokens", generation.hit.position},
                     {"completion_tokens", generation.tokens.size()}};
  add_hit_and_timings(object, generation);
  add_warnings(object, fields.warnings);
  return object;
}

}  // namespace reprise
