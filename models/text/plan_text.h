#pragma once

#include <functional>

#include "models/text/tokenizer/tokenizer.h"
#include "runtime/plan/plan.h"

namespace reprise {

/// Called only if a plan has text, so that a model without a tokenizer still takes ids.
using TokenizerSource = std::function<const Tokenizer&()>;

/// Gives each sequence the tokens that its joined text would have; ids between texts end a text.
/// What a hole could still change, and all after a hole, stays as it is. Shared text is read once.
Plan tokenize_plan(const Plan& plan, const TokenizerSource& tokenizer);

/// Fills the holes, tokenises and merges: a plan that can be replayed.
Plan bind_plan(const Plan& plan, const std::map<std::string, Piece>& holes,
               const TokenizerSource& tokenizer);

}  // namespace reprise
