#pragma once

#include <functional>
#include <future>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/expert_cache/expert_counts.h"
#include "kernels/step/sampling.h"
#include "kernels/support/error.h"
#include "runtime/cache/hit.h"
#include "runtime/executor/image.h"
#include "runtime/scheduler/constraint.h"
#include "runtime/weights/adapter.h"

namespace reprise {

class StepRunner;

enum class FinishReason : uint8_t {
  /// A stop token was sampled, or `on_token` asked for the end.
  kStop,
  /// `max_tokens` were generated, or the context is full.
  kLength,
  /// See Generation::error.
  kFailed,
};

/// All but the timings, the drafts and the hit depend on the request alone, never on what ran
/// beside it.
struct Generation {
  FinishReason finish_reason = FinishReason::kLength;
  std::string error;
  /// What kind of failure `error` is.
  ErrorCode error_code = ErrorCode::kInvalid;
  /// Every sampled token, a final stop token too.
  std::vector<ScoredToken> tokens;
  /// Entry i scores prompt token i + 1; nothing predicts the first.
  std::vector<ScoredToken> prompt_scores;
  /// Covers, in order, every row of logits that a token was sampled from.
  uint64_t logits_hash = 0;
  int32_t prompt_tokens = 0;
  /// Of the prompt. After a preemption its position is the lowest that it resumed from.
  Hit hit;
  /// From leaving the queue to the first token, and from there to the last.
  double prefill_ms = 0;
  double decode_ms = 0;
  /// Drafts that were verified, and those of them that are tokens of the answer.
  int32_t drafted_tokens = 0;
  int32_t accepted_tokens = 0;
  /// Of the steps that ran meanwhile, which other requests may have shared.
  ExpertCounts experts;
  /// For Handover::kGives: it is ready once the shared tier has the prompt, or has failed. Without
  /// that tier it is empty.
  std::shared_future<void> handed_over;
};

/// The ids of the answer.
inline std::vector<TokenId> tokens_of(const Generation& generation) {
  std::vector<TokenId> tokens;
  tokens.reserve(generation.tokens.size());
  for (const ScoredToken& token : generation.tokens) tokens.push_back(token.chosen.token);
  return tokens;
}

struct TokenBias {
  TokenId token;
  float bias;
};

/// A request's part when one replica reads a prompt and another answers it.
enum class Handover : uint8_t {
  kNone,
  kGives,
  /// It restores from the shared tier even if reading the prompt would be quicker.
  kTakes,
};

/// The callbacks run inside Scheduler::step, and must not call the scheduler.
struct GenerationRequest {
  std::vector<TokenId> prompt;
  Sampling sampling;
  /// Clamped so that prompt and answer together fit the context. With 0 there is only a prefill.
  int32_t max_tokens = std::numeric_limits<int32_t>::max();
  std::vector<TokenId> stop_tokens;
  int32_t top_logprobs = 0;
  /// If set, the prompt is scored, with this many of the likeliest tokens at each position.
  std::optional<int32_t> prompt_logprobs;
  /// Requests share nothing unless their salts are equal.
  std::string cache_salt;
  /// Positions in the prompt where a later one is likely to differ, such as the starts of messages.
  std::vector<int32_t> boundaries;

  /// Sees each sampled token but a stop token, once. Returning false ends the request.
  std::function<bool(TokenId)> on_token;
  std::function<void(Generation)> on_finish;
  /// Sees the result so far: once the hit is known, and with each token, before `on_token`.
  std::function<void(const Generation&)> on_progress;

  // These three steer the draws. Log-probabilities stay the model's own.
  /// It is never drawn, unless the constraint allows nothing else.
  std::optional<TokenId> banned_token;
  /// Added to those tokens' logits; at most kMaxBiases. Null for none.
  std::shared_ptr<const std::vector<TokenBias>> biases;
  /// Empty if any token may be drawn.
  ConstraintFactory constraint;

  /// If set, it is asked after each step that has drawn for the tokens that are known to come next.
  /// They join the answer without being drawn, with a log-probability of 0, and are computed in
  /// one run.
  std::function<std::span<const TokenId>()> forced_tokens;

  /// Those in the prompt, in order.
  std::vector<PlacedImage> images;
  /// Null for the model as it is.
  std::shared_ptr<const Adapter> adapter;
  Handover handover = Handover::kNone;
};

/// Refuses what `Scheduler::submit` would. Any thread may call it.
void check_request(const GenerationRequest& request, const StepRunner& runner);

}  // namespace reprise
