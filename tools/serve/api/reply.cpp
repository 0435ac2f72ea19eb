#include "tools/serve/api/reply.h"

#include <ctime>
#include <random>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "tools/output.h"
#include "tools/run/answer.h"

namespace reprise::serve {
namespace {

std::string random_id() {
  std::random_device source;
  return text("{:08x}{:08x}{:08x}", source(), source(), source());
}

const char* type_of(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    default:
      return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

}  // namespace

std::string Choice::joined(Delta::Kind kind) const {
  std::string all;
  for (const Part& part : parts) {
    if (part.kind == kind) all += part.text;
  }
  return all;
}

int64_t Choice::calls() const { return std::ranges::count_if(parts, &Part::is_call); }

Reply::Reply(const JsonFields& request, const std::string& served_name,
             std::span<const Question> questions, int32_t per_prompt)
    : choices_(questions.size()),
      id_(random_id()),
      model_(request.string("model", served_name)),
      created_(std::time(nullptr)),
      streams_(request.flag("stream")),
      per_prompt_(per_prompt) {
  // It is repeated in every chunk.
  constexpr size_t kLongestModel = 1024;
  if (model_.size() > kLongestModel)
    request.refuse("model", text("the limit is {} bytes", grouped(kLongestModel)));
  for (const Question& question : questions)
    choices_[question.choice].prompt_tokens =
        static_cast<int32_t>(question.generation.prompt.size());
  const Sampling& sampling = questions[0].generation.sampling;
  if (sampling.temperature > 0) seed_ = sampling.seed;
}

void Reply::absorb(Update update) {
  Choice& choice = choices_[update.choice];
  choice.prompt_tokens = update.prompt_tokens;
  choice.cached_tokens = update.cached_tokens;
  if (!std::exchange(choice.has_started, true)) {
    if (streams_) begin_choice(update.choice);
    return;
  }
  if (!update.prompt_scores.empty()) choice.prompt_scores = std::move(update.prompt_scores);
  choice.scores.insert(choice.scores.end(), update.scores.begin(), update.scores.end());
  for (const Delta& delta : update.deltas) add(choice, delta);
  if (update.ending) {
    choice.ending = std::move(update.ending);
    ++ended_;
    if (streams_ && !choice.parts.empty()) end_part(choice);
  }
  if (streams_) end_update(update);
}

void Reply::add(Choice& choice, const Delta& delta) {
  std::vector<Part>& parts = choice.parts;
  const bool is_call = delta.kind == Delta::Kind::kCall;
  if (delta.kind != Delta::Kind::kArguments &&
      (is_call || parts.empty() || parts.back().kind != delta.kind)) {
    if (streams_ && !parts.empty()) end_part(choice);
    parts.push_back({.kind = delta.kind, .tool = is_call ? delta.text : "", .id = random_id()});
    if (streams_) begin_part(choice);
  }
  if (is_call) return;
  parts.back().text += delta.text;
  if (streams_) extend_part(choice, delta.text);
}

Usage Reply::usage() const {
  Usage usage;
  for (size_t i = 0; i < choices_.size(); ++i) {
    const Choice& choice = choices_[i];
    if (i % per_prompt_ == 0) {
      usage.prompt += choice.prompt_tokens;
      usage.cached += choice.cached_tokens;
    }
    if (!choice.ending) continue;
    usage.generated += std::ssize(choice.ending->generation.tokens);
    usage.reasoning += choice.ending->reasoning_tokens;
  }
  return usage;
}

void Reply::send(const OrderedJson& data) { events_ += text("data: {}\n", as_line(data)); }

void Reply::send_named(const OrderedJson& data) {
  events_ += text("event: {}\n", data["type"].get_ref<const std::string&>());
  send(data);
}

void Reply::add_details(OrderedJson& object, const Choice& choice) const {
  object["logits_hash"] = text("{:016x}", choice.ending->generation.logits_hash);
  if (seed_) object["seed"] = *seed_;
  add_hit_and_timings(object, choice.ending->generation);
}

OrderedJson error_body(const StatusError& error) {
  return {{"type", "error"},
          {"error",
           {{"type", type_of(error.status)},
            {"message", error.what()},
            {"code", error.code != nullptr ? OrderedJson(error.code) : OrderedJson()},
            {"param", nullptr}}}};
}

}  // namespace reprise::serve
