#pragma once

// Everything that changes between steps, as the kernels read it from device memory.
// The packer has already resolved the forest of runs to references, so no kernel walks a tree.

#include <cstddef>
#include <cstdint>

#include "kernels/step/blocks.h"
#include "kernels/step/sampling.h"
#include "kernels/step/step_limits.h"

namespace reprise {

/// Where a token's row is: in this step's activations, in a block, or nowhere (zeros).
class RowRef {
 public:
  RowRef() = default;
  static RowRef in_step(int32_t row) { return RowRef(row); }
  static RowRef stored(BlockId block) { return RowRef(~static_cast<int32_t>(block)); }

  REPRISE_ANYWHERE bool is_in_step() const { return code_ >= 0; }
  REPRISE_ANYWHERE bool is_absent() const { return code_ == -1; }
  REPRISE_ANYWHERE int32_t row() const { return code_; }
  REPRISE_ANYWHERE BlockId block() const { return ~code_; }

 private:
  explicit RowRef(int32_t code) : code_(code) {}

  int32_t code_ = -1;
};

/// The row of a window plane that `where` refers to. Null if it is absent.
template <typename T>
REPRISE_ANYWHERE const T* row_at(RowRef where, Rows<const T> in_step, Blocks kept) {
  if (where.is_absent()) return nullptr;
  return where.is_in_step() ? in_step[where.row()] : kept.at<T>(where.block());
}

/// How far a token's rotary position is from its index in the sequence, on each of three axes.
/// Frequency i turns by axis i % 3. It is 0 on all of them until a sequence has an image.
struct RotaryShift {
  int32_t time = 0;
  int32_t row = 0;
  int32_t column = 0;

  REPRISE_ANYWHERE int32_t of_frequency(int32_t index) const {
    if (index % 3 == 0) return time;
    return index % 3 == 1 ? row : column;
  }
};

/// One new token. The rows of a run are consecutive.
struct StepRow {
  TokenId token = 0;
  int32_t position = 0;
  /// Its entries in paged planes, such as K and V, go to row `position % kPageRows` of this page.
  BlockId page = kNoBlock;
  /// Where its rows of the window planes, and its inputs to the open chunk, are kept if a later
  /// step needs them.
  BlockId window_store = kNoBlock;
  BlockId open_store = kNoBlock;
  /// If not -1, `token` is unknown: this output of the step before draws it.
  int32_t drawn_by = -1;
  RotaryShift shift;
  /// If set, the token is part of an image, and this stands for its row of the embedding table.
  const Bf16* embedding = nullptr;
};

inline constexpr int32_t kAdapterTileRows = 16;

/// Rows that take the same adapter. A row without one is in no tile.
struct AdapterTile {
  /// In device memory. See kernels/adapt/adapter_layout.h.
  const std::byte* adapter = nullptr;
  int32_t count = 0;
  int32_t rows[kAdapterTileRows] = {};
};

/// Each run may leave one tile partly empty.
inline int32_t most_adapter_tiles(int32_t rows, int32_t runs) {
  return rows / kAdapterTileRows + runs;
}

/// Up to 64 consecutive tokens of one sequence, from a multiple of 64. Rows [0, first_new) are
/// inherited and give no output; rows [first_new, count) are consecutive rows of this step.
struct alignas(kVectorBytes) ScanChunk {
  int32_t first_new = 0;
  int32_t count = 0;
  /// solved[0, solved_before) were written by earlier steps. The scan writes the others.
  int32_t solved_before = 0;
  /// A full chunk may keep its folded state for later steps. This may be the chain's `state`.
  BlockId state_store = kNoBlock;
  /// A full chunk may pass its folded state to chains of this step, in a block of one layer.
  BlockId handoff = kNoBlock;
  RowRef rows[kChunkRows];
  /// Where each row's T, R and U are kept, so that a decode step computes one row alone.
  BlockId solved[kChunkRows] = {};
};

/// Consecutive chunks of one run; all but the last are full.
struct ScanChain {
  /// The position of the first chunk, and of the state.
  int32_t position = 0;
  int32_t first_chunk = 0;
  int32_t chunk_count = 0;
  /// The stored state to start from. Zeros if there is neither this nor `after_chunk`.
  BlockId state = kNoBlock;
  /// A chunk of an earlier chain whose hand-off this chain starts from, or -1.
  int32_t after_chunk = -1;
};

/// The last `queries` of a sequence's `keys` tokens are rows from `first_row` on.
struct AttentionRun {
  int32_t first_row = 0;
  int32_t queries = 0;
  int32_t keys = 0;
  /// Indexes `pages`, where the sequence's pages stand in order.
  int32_t first_page = 0;
};

/// Queries [first_query, first_query + queries) of a run, against all of their keys.
struct AttentionTile {
  int32_t run;
  int32_t first_query;
  int32_t queries;
  /// If not -1, the queries are a range of `sharers` instead, and the keys are this segment of the
  /// run, which they all have in common.
  int32_t shared_segment = -1;
};

/// A query of a short run, and the partial result that a shared tile writes it to.
struct SharedQuery {
  int32_t row;
  /// Counts within its run.
  int32_t query;
  int32_t partial;
};

/// All queries of a short run against one segment.
struct AttentionSplit {
  int32_t run;
  int32_t segment;
  /// The run has a partial result for each segment, from this one on.
  int32_t first_partial;
  /// How many of them splits write, rather than shared tiles.
  int32_t siblings;
};

/// Copies rows [first_row, first_row + rows) between pages, after the step's K and V are
/// appended. No splice reads what another one writes.
struct KvSplice {
  BlockId from;
  BlockId to;
  int32_t first_row;
  int32_t rows;
};

/// A KV page that lives in pinned host memory.
struct StreamedPage {
  std::byte* host;
  /// Where each layer's part stands on the device while that layer runs.
  BlockId place;
  /// It has rows of earlier steps, and rows of this one.
  bool is_read;
  bool is_written = false;
  /// The step writes it or copies from it, so it comes whole even where only picked keys are read.
  bool is_whole = false;
  /// The parts that stay at its place from step to step are not there yet.
  bool is_newly_placed = false;
  /// Names its contents. It is never 0.
  uint32_t version = 0;
};

/// A row whose logits are read.
struct StepOutput {
  Sampling sampling;
  int32_t row = 0;
  int32_t top_logprobs = 0;
  /// A range of `seen`, each token at most once.
  int32_t first_seen = 0;
  int32_t seen_count = 0;
  /// A range of `targets`, the tokens whose log-probabilities are wanted.
  int32_t first_target = 0;
  int32_t target_count = 0;
  /// How many rows up to its own are drafts. The outputs before it read the rows before it.
  int32_t drafts = 0;
  /// In a pass of the drafter: the row of the verifying step that takes its token.
  int32_t proposed_row = -1;
  /// It may have a mask, which reaches the device after the table. See ReadoutArgs.
  bool is_masked = false;
};

/// An array that follows the table's header. It is valid only in place, so never copy one.
template <typename T>
struct Section {
  /// Bytes from this field to the first element.
  int32_t offset;
  int32_t count;

  REPRISE_ANYWHERE const T* begin() const {
    return reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(this) + offset);
  }
  REPRISE_ANYWHERE const T* end() const { return begin() + count; }
  REPRISE_ANYWHERE const T& operator[](int32_t index) const { return begin()[index]; }
  REPRISE_ANYWHERE T& edit(int32_t index) { return const_cast<T&>(begin()[index]); }
};

struct StepTable {
  Section<StepRow> rows;
  /// For each row, where the StepLimits::window positions before it are, the oldest first.
  Section<RowRef> earlier;
  Section<AdapterTile> adapter_tiles;

  Section<ScanChunk> chunks;
  /// Chains that go chunk by chunk, parents first. They own chunks [0, chunked_count).
  Section<ScanChain> chains;
  /// Chains that go row by row. Every row that they inherit is solved, and they neither take
  /// nor give a hand-off. Either way of going gives the same bits.
  Section<ScanChain> row_chains;
  int32_t chunked_count;

  Section<AttentionRun> runs;
  Section<BlockId> pages;
  Section<KvSplice> splices;
  /// The runs again, cut into work for a GPU. Each run is either tiled or split.
  Section<AttentionTile> tiles;
  Section<AttentionSplit> splits;
  Section<SharedQuery> sharers;
  /// First those that are written, then the other whole ones, then the other newly placed ones.
  Section<StreamedPage> streamed;
  /// Where each of those three groups ends.
  int32_t written_count;
  int32_t whole_count;
  int32_t changed_count;
  /// Numbers the tables of a model with sparse attention that streams pages. Otherwise it is 0.
  uint32_t epoch;
  /// With an epoch, for each of `pages`: its index in `streamed`, or -1.
  Section<int32_t> page_sources;

  Section<StepOutput> outputs;
  Section<SeenToken> seen;
  Section<TokenId> targets;
  /// The outputs that the head is working on.
  int32_t slice_first;
  int32_t slice_count;
};

/// What a kernel's launch knows of the steps that it will run.
struct Step {
  const StepTable* table = nullptr;
  StepLimits limits;
  /// No step has more rows than this.
  int32_t bucket = 0;
  /// No step has a chunked chain, an attention tile or a splice.
  bool decode_only = false;

  RowCount rows() const { return {bucket, &table->rows.count}; }

  /// Where the `count` positions before a row are, the oldest first. `count` is at most the window.
  REPRISE_ANYWHERE const RowRef* rows_before(int32_t row, int32_t count) const {
    return table->earlier.begin() + (row + 1) * limits.window - count;
  }
};

}  // namespace reprise
