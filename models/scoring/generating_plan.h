#pragma once

// A plan that has nothing to score is a request to generate, with holes in its prompt.

#include <optional>

#include <nlohmann/json.hpp>

#include "models/requests/request.h"
#include "runtime/plan/lowered_plan.h"

namespace reprise {

/// The name of such a plan's one result, which stands where its prompt ends.
inline constexpr const char* kAnswerResult = "answer";

bool generates(const LoweredPlan& plan);

/// The request that a plan stands for once its holes are filled.
struct FilledPlan {
  /// Gives a request that was read from `body` a checkpoint where the plan's head ends.
  void mark_head(TextRequest& request) const;

  OrderedJson body;
  /// The tokens before the first hole.
  std::vector<TokenId> head;
};

/// Nothing unless `line` has `plan` or `holes` in place of a prompt. Its other fields go before the
/// plan's.
std::optional<FilledPlan> fill_plan(const OrderedJson& line, const ModelText& model,
                                    std::span<const LoweredPlan> plans);

/// Refuses now the settings that would fail on every line.
void check_generating_plan(const LoweredPlan& plan, const ModelText& model);

}  // namespace reprise
