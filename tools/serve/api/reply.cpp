#include "tools/serve/api/reply.h"

#include <ctime>
#include <random>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/text/template/spelled_numbers.h"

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
    case 403:
      return "permission_error";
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

Reply::Reply(const JsonFields& request, const std::string& served_name,
             std::span<const TextRequest> sequences, int32_t per_prompt)
    : choices_(sequences.size() * per_prompt),
      id_(random_id()),
      model_(request.string("model", served_name)),
      created_(std::time(nullptr)),
      warnings_(sequences[0].warnings),
      streams_(request.flag("stream")),
      per_prompt_(per_prompt),
      has_started_(choices_.size()) {
  // It is repeated in every chunk.
  constexpr size_t kLongestModel = 1024;
  if (model_.size() > kLongestModel)
    request.refuse("model", text("the limit is {} bytes", grouped(kLongestModel)));
  for (const TextRequest& sequence : sequences) {
    for (Answer& choice : std::span(choices_).subspan(sequence.choice, per_prompt))
      choice.prompt_tokens = static_cast<int32_t>(sequence.generation.prompt.size());
  }
  const Sampling& sampling = sequences[0].generation.sampling;
  if (sampling.temperature > 0) seed_ = sampling.seed;
}

void Reply::pin(std::string id) {
  id_ = std::move(id);
  created_ = 0;
  is_pinned_ = true;
}

void Reply::absorb(AnswerUpdate update) {
  Answer& choice = choices_[update.choice];
  choice.add_scores(update);
  if (!has_started_[update.choice]) {
    has_started_[update.choice] = true;
    if (streams_) begin_choice(update.choice);
    return;
  }
  for (const Delta& delta : update.deltas) add(update.choice, delta);
  if (update.ending) {
    choice.ending = std::move(update.ending);
    ++ended_;
    if (streams_ && !choice.parts.empty()) end_part(choice);
  }
  if (streams_) end_update(update);
}

void Reply::add(int32_t index, const Delta& delta) {
  Answer& choice = choices_[index];
  if (choice.starts_part(delta)) {
    if (streams_ && !choice.parts.empty()) end_part(choice);
    // A stream announces a part before any of its text, but with its tool's name.
    const bool is_call = delta.kind == Delta::Kind::kCall;
    choice.add(is_call ? delta : Delta{delta.kind});
    choice.parts.back().id =
        is_pinned_ ? text("{}{:04x}{:04x}", id_, index, choice.parts.size()) : random_id();
    if (streams_) begin_part(choice);
    if (is_call) return;
  }
  choice.add(delta);
  if (streams_) extend_part(choice, delta.text);
}

Usage Reply::usage() const {
  Usage usage;
  for (size_t i = 0; i < choices_.size(); ++i) {
    const Answer& choice = choices_[i];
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

void Reply::send(const OrderedJson& data) { events_ += text("data: {}\n\n", dump_spelled(data)); }

void Reply::send_named(const OrderedJson& data) {
  events_ += text("event: {}\n", data["type"].get_ref<const std::string&>());
  send(data);
}

void Reply::add_details(OrderedJson& object, const Answer& choice) const {
  object["logits_hash"] = text("{:016x}", choice.ending->generation.logits_hash);
  if (seed_) object["seed"] = *seed_;
  add_hit_and_timings(object, choice.ending->generation);
}

OrderedJson arguments_of(const Part& call) {
  try {
    OrderedJson arguments = parse_arguments(call.text);
    return arguments.is_object() ? arguments : OrderedJson::object();
  } catch (const Error&) {
    return OrderedJson::object();
  }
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
