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

/// Fields that `body` lacks come from `defaults`, and then from the model. Unknown ones are
/// ignored.
Request read_request(OrderedJson body, const OrderedJson& defaults, const ModelText& model);

}  // namespace reprise
