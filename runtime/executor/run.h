#pragma once

#include <span>
#include <vector>

#include "kernels/step/sampling.h"
#include "runtime/executor/image.h"
#include "runtime/state/prefix.h"
#include "runtime/weights/adapter.h"

namespace reprise {

inline constexpr int32_t kMaxProvisional = kChunkRows - 1;

/// Asks for the logits after one of a run's tokens.
struct Read {
  /// The token's position in its sequence.
  int32_t position = 0;
  Sampling sampling;
  int32_t top_logprobs = 0;
  /// What the biases and penalties apply to; each token at most once.
  std::span<const SeenToken> seen;
  /// Tokens whose log-probabilities are wanted.
  std::span<const TokenId> targets;
  /// How many copies of the row's final hidden state are wanted.
  int32_t hidden_copies = 0;
  /// Its draw waits for a mask: see StepRunner::queue_head.
  bool is_masked = false;
};

/// Asks for the sequence's first `length` tokens as a checkpoint; they end within the run.
struct CheckpointRequest {
  int32_t length = 0;
  Prefix* into = nullptr;
};

/// Values for one of the program's step inputs: one entry for each of the run's tokens, one for
/// each of its reads, or a single one, as that input declares. An input that is not given is zeros.
struct InputValues {
  /// Indexes the program's inputs.
  int32_t input = 0;
  std::span<const std::byte> bytes;
};

/// New tokens that continue a sequence. The runs of a step form a forest.
struct Run {
  /// A slot or a checkpoint to continue. With neither this nor `parent_run`, a new sequence.
  const Prefix* parent = nullptr;
  /// The index of an earlier run of this step, to continue from its end.
  int32_t parent_run = -1;
  /// At least one.
  std::span<const TokenId> tokens;

  /// Receives the sequence, if it outlives the step. It may be `parent`.
  Prefix* slot = nullptr;
  /// How many of the sequence's last tokens are not committed yet. The slot can step back over
  /// them and over one more, but never below its parent's floor or an in-step parent's end.
  int32_t provisional = 0;

  std::vector<CheckpointRequest> checkpoints;
  std::vector<Read> reads;
  /// If not -1, the first token is only a placeholder for the one that this read of the step before
  /// draws. That step need not have run yet.
  int32_t drawn_by = -1;

  /// How many of its last tokens are drafts, which are provisional too. The run then ends with a
  /// read of the token before them, and one of each.
  int32_t drafts = 0;
  /// The drafts are placeholders for those of the model's drafter. One token comes before them, and
  /// the run continues a `parent` into a `slot`.
  bool uses_drafter = false;
  std::span<const InputValues> inputs;
  /// For whoever watches steps: the scheduler's id of the request that it belongs to, or 0.
  uint64_t owner = 0;
  /// Those of its whole sequence, in order. Its tokens and targets may have their keys.
  std::span<const PlacedImage> images;
  /// Null for the model as it is.
  std::shared_ptr<const Adapter> adapter;
};

}  // namespace reprise
