#pragma once

#include "models/text/tokenizer/tokenizer.h"
#include "runtime/cache/hit.h"
#include "runtime/support/json.h"

namespace reprise::serve {

/// A token as OpenAI names it: its text, or its bytes if they are not whole characters.
std::string token_name(const std::optional<Tokenizer>& tokenizer, TokenId token);
/// OpenAI's list of tokens, each with its log-probability and its likeliest rivals.
OrderedJson logprob_entries(const std::optional<Tokenizer>& tokenizer,
                            std::span<const ScoredToken> scores);

}  // namespace reprise::serve
