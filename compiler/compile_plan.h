#pragma once

#include <filesystem>

#include "models/text/plan_text.h"

namespace reprise {

/// Tokenises a plan as it was written, and runs the passes on it. Refuses one past the limits.
Plan compile_plan(const Plan& plan, const TokenizerSource& tokenizer);

/// The stages of a plan, in order. "import" comes after tokenising.
std::vector<std::string_view> plan_stages();
std::string compile_plan_to_ir(const Plan& plan, const TokenizerSource& tokenizer,
                               std::string_view stage);

/// The plans of an .mlir file. A refusal starts with the line and column.
std::vector<Plan> parse_plans(const std::filesystem::path& path);

}  // namespace reprise
