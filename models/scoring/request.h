#pragma once

#include "models/text/model_text.h"
#include "models/text/plan_text.h"
#include "runtime/executor/image.h"

namespace reprise {

inline constexpr int32_t kMaxQuestionDepth = 16;

/// The plan of a request to score, as it was written. Each result is named after its place in the
/// request: "candidates[0]", "questions[2].labels", "hidden". `images` receives those of its
/// messages, which are refused without it.
Plan plan_of_request(const OrderedJson& body, const ModelText& model,
                     std::vector<PlacedImage>* images = nullptr);

/// The same for a plan's file, which may also have nothing to score. See generating_plan.h.
Plan plan_of_file(const OrderedJson& body, const ModelText& model);

/// The values in a request's `holes`.
std::map<std::string, Piece> read_holes(const JsonFields& fields);

TokenizerSource tokenizer_of(const ModelText& model);

}  // namespace reprise
