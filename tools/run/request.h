#pragma once

#include "runtime/engine/generation.h"
#include "tools/model_text.h"

namespace reprise {

/// An OpenAI-style body, checked and tokenised.
struct Request {
  /// Its callbacks are not set.
  GenerationRequest generation;
  std::vector<std::string> stop;
};

/// Where the APIs differ.
struct FieldNames {
  const char* max_tokens = "max_tokens";
  const char* stop = "stop";
  int32_t default_max_tokens = INT32_MAX;
};

/// Refuses a demand on the answer's form. Ignoring it would give an answer to another question.
void refuse_constraints(const JsonFields& fields);
/// All of a request but its prompt.
Request read_generation(const JsonFields& fields, Prompt prompt, const ModelText& model,
                        const FieldNames& names = {});

/// A list of positions within a prompt of `length` tokens, in order. An absent one is empty.
std::vector<int32_t> read_positions(const JsonFields& fields, const char* name, int32_t length);
/// Of the `boundaries` of a prompt that was rendered from `messages`, those that start a user's.
std::vector<int32_t> user_starts_of(const OrderedJson& messages,
                                    std::span<const int32_t> boundaries);

Request read_request(const JsonFields& fields, const ModelText& model);
/// Fields that `body` lacks come from `defaults`, and then from the model. Unknown ones are
/// ignored.
Request read_request(OrderedJson body, const OrderedJson& defaults, const ModelText& model);

}  // namespace reprise
