#pragma once

// The form of a plan that is stored and run: the operations of ir/plan_ops.td once every split has
// become hand-offs and splices, without MLIR. The compiler, binding and the recorder of live
// requests all produce it.

#include <span>
#include <string>
#include <vector>

#include "runtime/plan/plan.h"

namespace reprise {

struct LoweredOp {
  enum class Kind : uint8_t {
    /// An empty sequence.
    kStart,
    /// A new sequence of `piece`, which the cache keeps once it has been computed.
    kMount,
    /// Adds `piece` to the live sequence `input`.
    kExtend,
    /// Freezes the live sequence `input`, and is also its continuation.
    kCheckpoint,
    /// The recurrent state of the checkpoint `input`.
    kStateHandoff,
    /// The keys and values of the checkpoint `input`.
    kKvSplice,
    /// A live sequence from the hand-off `input` and the splice `pages`.
    kResume,
  };

  Kind kind = Kind::kStart;
  /// Both index earlier operations. A live sequence is used at most once.
  int32_t input = kNoNode;
  int32_t pages = kNoNode;
  Piece piece;
  /// For a splice: how many positions it takes, or -1 for all that its checkpoint has.
  int32_t end = -1;
  /// For an extend or a checkpoint: nothing continues it, so its state is not computed.
  bool is_stateless = false;
  /// For an extend: the cache keeps its result, as it does a mount's.
  bool is_head = false;

  bool operator==(const LoweredOp&) const = default;
};

/// What the engine really did for one operation of a recorded plan.
struct OpRecord {
  /// Extend: the step that computed it, counted from 1 over all requests.
  int64_t step = 0;
  /// Extend: how many drafts the step verified. The piece's tokens after the first were accepted.
  int32_t drafts = 0;
  bool uses_drafter = false;
  /// Extend with drafts: the lengths at which checkpoints were kept.
  std::vector<int32_t> checkpoints;

  /// Hand-off: the position of the folded state that was passed; -1 if the model has none.
  int32_t state_position = -1;
  /// Hand-off: the state came from a run of the same step, and was never stored.
  bool is_in_step = false;
  /// Splice: the rows of the open page that were copied. With 0 every page was shared.
  int32_t copied_rows = 0;

  /// Mount: the cache's own copy of the tokens on the path, and the request's.
  std::vector<TokenId> cached_tokens;
  std::vector<TokenId> wanted_tokens;

  bool operator==(const OpRecord&) const = default;
};

struct LoweredPlan {
  std::string name;
  /// In the order in which they run.
  std::vector<LoweredOp> ops;
  /// Their `node` indexes a live sequence or a checkpoint among `ops`, and their `from` a
  /// checkpoint.
  std::vector<PlanResult> results;
  /// Indexed like `ops` if the plan was recorded from a live request, else empty.
  std::vector<OpRecord> records;
  /// The JSON that it was compiled from, if any, for what answers repeat of it and for the settings
  /// of a plan that generates. The runtime never reads it.
  std::string request;

  /// Returns the new operation's index.
  int32_t add(LoweredOp op);
  /// In the order of first use.
  std::vector<std::string> holes() const;
  bool operator==(const LoweredPlan&) const = default;
};

/// Refuses a name that none has, and says which there are.
const LoweredPlan& plan_named(std::span<const LoweredPlan> plans, std::string_view name);

/// Gives each fork a checkpoint, and each branch a hand-off, a splice and a resume, in the order of
/// the nodes. For a merged tree that is what the passes lower-splits and remove-dead-state give.
LoweredPlan lower(const Plan& plan);

/// Resolves the operands of a verified plan: a node for each operation that adds anything, in the
/// same order. Nothing is merged. A branch is marked apart if it starts like an earlier sibling, or
/// is resumed without having any.
Plan tree_of(const LoweredPlan& plan);

/// Refuses a plan that is malformed or past the limits, or that would run and give wrong numbers.
/// It shares no code with `lower` or with the IR's verifier, and trusts nothing in the plan.
void verify(const LoweredPlan& plan);

}  // namespace reprise
