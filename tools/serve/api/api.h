#pragma once

// Each API reads a body into sequences to generate, and a reply that will word their answers.

#include <memory>

#include "tools/serve/api/reply.h"

namespace reprise::serve {

struct ServedModel {
  const ModelText& text;
  std::string name;
  int32_t context;
};

struct ApiCall {
  /// One for each prompt. Its `choice` is that of its first answer.
  std::vector<TextRequest> sequences;
  /// The answers to each prompt, which all share its request.
  int32_t per_prompt = 1;
  std::unique_ptr<Reply> reply;
};

/// The request for one of a sequence's `per_prompt` answers.
inline TextRequest nth_answer(TextRequest sequence, int32_t index) {
  sequence.choice += index;
  sequence.generation.sampling.choice = index;
  return sequence;
}

/// The most tokens in the prompts of one request's answers, and scores that `echo` may ask for.
inline constexpr int64_t kMaxRequestTokens = 1 << 24;
inline constexpr int64_t kMaxEchoedScores = 1 << 21;

ApiCall read_chat(const OrderedJson& body, const ServedModel& model);
ApiCall read_completion(const OrderedJson& body, const ServedModel& model);
ApiCall read_response(const OrderedJson& body, const ServedModel& model);
ApiCall read_message(const OrderedJson& body, const ServedModel& model);

/// No chat API has a place for the scores of a prompt, so none are computed.
inline TextRequest without_prompt_scores(TextRequest request) {
  request.generation.prompt_logprobs.reset();
  return request;
}

/// Adds a prompt with `count` answers. The first reads it, and the others split off at its end.
void add_choices(ApiCall& call, TextRequest sequence, int32_t count, int32_t context);

/// The refusal of a prompt that is too long, in the words that agents look for.
StatusError too_long(int64_t tokens, int32_t context);

// These need no device.
OrderedJson count_message_tokens(const OrderedJson& body, const ServedModel& model);
OrderedJson tokenize(const OrderedJson& body, const ServedModel& model);
/// The tokens of a call's prompt, as its KV events have them.
OrderedJson rendering_of(const TextRequest& sequence);
OrderedJson detokenize(const OrderedJson& body, const ServedModel& model);
OrderedJson tokenizer_info(const ServedModel& model);
OrderedJson model_list(const ServedModel& model, std::span<const std::string> adapters = {});
OrderedJson model_entry(const ServedModel& model, std::string_view name);

}  // namespace reprise::serve
