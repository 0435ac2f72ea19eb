#pragma once

// What scoring takes, and what it gives back.

#include <optional>

#include "kernels/support/error.h"
#include "runtime/executor/image.h"
#include "runtime/plan/lowered_plan.h"
#include "runtime/weights/adapter.h"

namespace reprise {

/// Text of a request that its answer repeats, such as a candidate's.
struct Caption {
  /// A JSON pointer to an object in the answer.
  std::string place;
  const char* field;
  std::string text;
};

/// A lowered plan that has only tokens: no text and no hole.
struct BoundPlan {
  LoweredPlan plan;
  std::string cache_salt;
  /// They stand in every sequence, before any token that is scored.
  std::vector<PlacedImage> images;
  /// Null for the model as it is.
  std::shared_ptr<const Adapter> adapter;
  std::vector<Caption> captions;
};

/// The same results, each from a sequence of its own.
BoundPlan share_nothing(const BoundPlan& bound);

/// The length of the plan's longest sequence, in tokens.
int64_t longest_sequence(const BoundPlan& bound);

struct ResultValues {
  /// The tokens or labels that were scored; none for a hidden state.
  std::vector<TokenId> tokens;
  std::vector<float> values;
};

struct PlanOutcome {
  /// Indexed like the plan's results.
  std::vector<ResultValues> results;
  /// The sum of the results' sequences' lengths: what computing each alone would cover.
  int64_t prompt_tokens = 0;
  int64_t computed_tokens = 0;
  int64_t cached_tokens = 0;
  /// If set, the plan was refused or has failed, and there are no results.
  std::optional<std::string> error;
  ErrorCode error_code = ErrorCode::kInvalid;
};

}  // namespace reprise
