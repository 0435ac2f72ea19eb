#pragma once

#include "models/text/plan_text.h"
#include "tools/model_text.h"

namespace reprise {

inline constexpr int32_t kMaxQuestionDepth = 16;

/// The plan of a request to score, as it was written. Each result is named after its place in the
/// request: "candidates[0]", "questions[2].labels", "hidden".
Plan plan_of_request(const OrderedJson& body, const ModelText& model);

/// The values in a request's `holes`.
std::map<std::string, Piece> read_holes(const JsonFields& fields);

/// The plans in files: each an .mlir file, or one request in JSON, which may have holes.
std::vector<Plan> read_plan_files(std::span<const std::filesystem::path> paths,
                                  const ModelText& model);

std::vector<Plan> compile_plan_files(std::span<const std::filesystem::path> paths,
                                     const ModelText& model);

/// `plan`, bound with that many seeded tokens in each hole.
Plan with_stand_ins(const Plan& plan, int32_t tokens, int32_t vocabulary,
                    const std::optional<Tokenizer>& tokenizer);

TokenizerSource tokenizer_of(const ModelText& model);

}  // namespace reprise
