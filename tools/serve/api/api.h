#pragma once

// Each API reads a body into questions for the engine, and a reply that will word their answers.

#include "tools/model_text.h"
#include "tools/serve/api/reply.h"

namespace reprise::serve {

struct ServedModel {
  const ModelText& text;
  std::string name;
  CallFormat calls;
  int32_t context;
};

struct ApiCall {
  std::vector<Question> questions;
  std::unique_ptr<Reply> reply;
};

inline constexpr int32_t kMaxChoices = 128;
/// In one request: `n` for each prompt, and their prompts' tokens.
inline constexpr int64_t kMaxSequences = 2048;
inline constexpr int64_t kMaxRequestTokens = 1 << 24;
inline constexpr int64_t kMaxEchoedScores = 1 << 21;

ApiCall read_chat(const OrderedJson& body, const ServedModel& model);
ApiCall read_completion(const OrderedJson& body, const ServedModel& model);
ApiCall read_response(const OrderedJson& body, const ServedModel& model);
ApiCall read_message(const OrderedJson& body, const ServedModel& model);

/// Adds the `n` answers to one prompt. The first reads it, and the others split off at its end.
void add_choices(ApiCall& call, const Question& question, int32_t count, int32_t context);

/// Also refuses the fields with which other servers constrain an answer.
void refuse_formats(const JsonFields& request);

/// The refusal of a prompt that is too long, in the words that agents look for.
StatusError too_long(int64_t tokens, int32_t context);

// These need no device.
std::vector<TokenId> tokens_of_chat(const JsonFields& request, const ServedModel& model);
OrderedJson count_message_tokens(const OrderedJson& body, const ServedModel& model);
OrderedJson tokenize(const OrderedJson& body, const ServedModel& model);
OrderedJson detokenize(const OrderedJson& body, const ServedModel& model);
OrderedJson tokenizer_info(const ServedModel& model);
OrderedJson model_list(const ServedModel& model);
OrderedJson model_entry(const ServedModel& model, std::string_view name);

}  // namespace reprise::serve
