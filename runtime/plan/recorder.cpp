#include "runtime/plan/recorder.h"

#include <algorithm>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

#include "kernels/support/format.h"
#include "runtime/executor/packer.h"
#include "runtime/support/log.h"

namespace reprise {

/// A run as it was packed, or a mount.
struct RecordedRun {
  bool is_mount = false;
  /// The entry that it continues, or kNoNode.
  int32_t parent = kNoNode;
  /// It starts from a checkpoint of its parent, and not from its parent's own slot.
  bool is_fork = false;
  int32_t start = 0;
  std::vector<TokenId> tokens;
  /// The device drew or accepted its tokens, so they are known only when the request ends.
  bool is_drawn = false;
  /// It went into a slot, which no run has continued yet.
  bool is_live = false;
  /// Nothing was stored of it but its checkpoints.
  bool is_stateless = false;
  /// The lengths at which the step stored a checkpoint, or another run branched off.
  std::set<int32_t> checkpoints;
  /// For its hand-off, its splice and its tokens together.
  OpRecord record;

  int32_t end() const { return start + static_cast<int32_t>(tokens.size()); }
};

namespace {

using Kind = LoweredOp::Kind;

/// Writes entries as operations, in the order in which they ran.
class EntryWriter {
 public:
  void add(const RecordedRun& entry) {
    int32_t sequence = entry.is_mount ? mount(entry) : begin(entry);
    Written& written = written_.emplace_back();
    int32_t length = entry.is_mount ? entry.end() : entry.start;
    const auto extend_to = [&](int32_t end) {
      if (end > length) sequence = extend(entry, sequence, std::exchange(length, end), end);
    };
    for (const int32_t end : entry.checkpoints) {
      // The checkpoints of a step with drafts belong to its roll-back.
      if (end > entry.end() || (entry.record.drafts > 0 && end < entry.end())) continue;
      extend_to(end);
      sequence = written.checkpoints[end] = add({Kind::kCheckpoint, sequence});
    }
    extend_to(entry.end());
    written.sequence = sequence;
  }

  LoweredPlan plan;

 private:
  struct Written {
    int32_t sequence = kNoNode;
    /// By length.
    std::map<int32_t, int32_t> checkpoints;
  };

  int32_t add(LoweredOp op, OpRecord record = {}) {
    plan.records.push_back(std::move(record));
    return plan.add(std::move(op));
  }

  int32_t mount(const RecordedRun& entry) {
    return add({.kind = Kind::kMount, .piece = Piece::of(entry.tokens)}, entry.record);
  }

  int32_t begin(const RecordedRun& entry) {
    if (entry.parent == kNoNode) return add({Kind::kStart});
    const Written& parent = written_[entry.parent];
    if (!entry.is_fork) return parent.sequence;
    const int32_t checkpoint = parent.checkpoints.at(entry.start);
    const int32_t state =
        add({Kind::kStateHandoff, checkpoint},
            {.state_position = entry.record.state_position, .is_in_step = entry.record.is_in_step});
    const int32_t pages = add({.kind = Kind::kKvSplice, .input = checkpoint, .end = entry.start},
                              {.copied_rows = entry.record.copied_rows});
    return add({Kind::kResume, state, pages});
  }

  int32_t extend(const RecordedRun& entry, int32_t sequence, int32_t from, int32_t to) {
    OpRecord record{entry.record.step, entry.record.drafts, entry.record.uses_drafter};
    std::ranges::copy_if(entry.record.checkpoints, std::back_inserter(record.checkpoints),
                         [&](int32_t length) { return length <= to; });
    const auto tokens = std::span(entry.tokens).subspan(from - entry.start, to - from);
    return add({.kind = Kind::kExtend,
                .input = sequence,
                .piece = Piece::of(std::vector(tokens.begin(), tokens.end())),
                .is_stateless = entry.is_stateless && !entry.checkpoints.contains(to)},
               std::move(record));
  }

  std::vector<Written> written_;
};

/// The rows that a step copies into each page.
std::unordered_map<BlockId, int32_t> copied_rows_of(const StepPlan& plan) {
  std::unordered_map<BlockId, int32_t> rows;
  for (const KvSplice& splice : plan.splices) rows[splice.to] += splice.rows;
  return rows;
}

}  // namespace

/// All that has run for one request.
class PlanRecorder::Log {
 public:
  void add_mount(const Prefix& prefix, RecordedRun entry) {
    if (const auto index = add(std::move(entry))) origins_[&prefix] = *index;
  }

  /// `parent` is the entry of the run's parent in the same step, if it has one.
  int32_t add_run(const Run& run, int32_t parent, RecordedRun entry) {
    if (is_cut_short_) return kNoNode;
    if (entry.start > 0) {
      entry.parent = run.parent_run >= 0 ? parent : origins_.at(run.parent);
      // A slot may have stepped back over whole runs.
      while (entries_[entry.parent].start >= entry.start)
        entry.parent = entries_[entry.parent].parent;
      RecordedRun& before = entries_[entry.parent];
      const bool owns_parent = run.parent != nullptr && run.parent == run.slot && before.is_live &&
                               before.end() == entry.start;
      entry.is_fork = !owns_parent || entry.record.copied_rows > 0;
      if (owns_parent) before.is_live = false;
      if (entry.is_fork) before.checkpoints.insert(entry.start);
    }
    entry.is_live = run.slot != nullptr;
    entry.is_stateless = run.slot == nullptr;
    for (const CheckpointRequest& checkpoint : run.checkpoints) {
      if (run.drafts == 0) entry.checkpoints.insert(checkpoint.length);
      if (run.drafts > 0) entry.record.checkpoints.push_back(checkpoint.length);
    }
    return add(std::move(entry)).value_or(kNoNode);
  }

  /// Call once all runs of the step are added, since they continue what was there before it.
  void note_kept(const Run& run, int32_t index) {
    if (run.slot != nullptr) origins_[run.slot] = index;
    for (const CheckpointRequest& checkpoint : run.checkpoints) origins_[checkpoint.into] = index;
  }

  void roll_back(int32_t length) {
    if (!is_cut_short_) entries_.back().tokens.resize(length - entries_.back().start);
  }

  bool is_cut_short() const { return is_cut_short_; }

  LoweredPlan plan(std::span<const TokenId> sequence) && {
    EntryWriter writer;
    for (RecordedRun& entry : entries_) {
      // A request that was cancelled never learnt what its last step drew.
      if (entry.is_drawn && entry.end() > std::ssize(sequence)) break;
      if (entry.is_drawn)
        std::copy(sequence.begin() + entry.start, sequence.begin() + entry.end(),
                  entry.tokens.begin());
      writer.add(entry);
    }
    return std::move(writer.plan);
  }

 private:
  std::optional<int32_t> add(RecordedRun entry) {
    tokens_ += std::max({std::ssize(entry.tokens), std::ssize(entry.record.cached_tokens),
                         std::ssize(entry.record.wanted_tokens)});
    is_cut_short_ |= tokens_ > plan_limits::kTokens || std::ssize(entries_) == plan_limits::kNodes;
    if (is_cut_short_) return std::nullopt;
    entries_.push_back(std::move(entry));
    return static_cast<int32_t>(entries_.size()) - 1;
  }

  std::vector<RecordedRun> entries_;
  /// The entry that last wrote each slot and checkpoint.
  std::unordered_map<const Prefix*, int32_t> origins_;
  int64_t tokens_ = 0;
  bool is_cut_short_ = false;
};

PlanRecorder::PlanRecorder(PlanSink sink) : sink_(std::move(sink)) {}
PlanRecorder::~PlanRecorder() = default;

PlanRecorder::Log& PlanRecorder::log_of(uint64_t owner) {
  std::unique_ptr<Log>& log = logs_[owner];
  if (!log) log = std::make_unique<Log>();
  return *log;
}

void PlanRecorder::note_mount(uint64_t owner, const Prefix& prefix, std::vector<TokenId> cached,
                              std::span<const TokenId> wanted) {
  if (prefix.length == 0) return;
  RecordedRun entry{.is_mount = true, .tokens = {cached.begin(), cached.begin() + prefix.length}};
  entry.record.cached_tokens = std::move(cached);
  entry.record.wanted_tokens.assign(wanted.begin(), wanted.end());
  // A plan's ids are not negative, as the keys of images are.
  for (auto* tokens : {&entry.tokens, &entry.record.cached_tokens, &entry.record.wanted_tokens}) {
    for (TokenId& token : *tokens) token = std::max(token, ~token);
  }
  log_of(owner).add_mount(prefix, std::move(entry));
}

void PlanRecorder::note_step(std::span<const Run> runs, const PackedStep& step) {
  ++steps_;
  std::unordered_map<BlockId, int32_t> copied = copied_rows_of(step.plan);
  std::vector<int32_t> indices;
  indices.reserve(runs.size());
  std::span<const StepRow> rest = step.plan.rows;
  for (const Run& run : runs) {
    const std::span<const StepRow> rows = rest.first(run.tokens.size());
    rest = rest.subspan(rows.size());
    RecordedRun entry{.start = rows.front().position,
                      .is_drawn = run.drafts > 0 || run.drawn_by >= 0,
                      .record = {steps_, run.drafts, run.uses_drafter}};
    // No draft counts until note_roll_back says that it stayed.
    for (const StepRow& row : rows.first(rows.size() - run.drafts))
      entry.tokens.push_back(row.token);
    if (!step.plan.chains.empty()) {
      const ScanChain& chain = step.plan.chains[indices.size()];
      entry.record.state_position = chain.position;
      entry.record.is_in_step = chain.after_chunk >= 0;
    }
    // A page is copied for the first run that writes to it. Its children append to that copy.
    if (const auto page = copied.extract(rows.front().page))
      entry.record.copied_rows = page.mapped();
    const int32_t parent = run.parent_run >= 0 ? indices[run.parent_run] : kNoNode;
    indices.push_back(log_of(run.owner).add_run(run, parent, std::move(entry)));
  }
  for (size_t i = 0; i < runs.size(); ++i) log_of(runs[i].owner).note_kept(runs[i], indices[i]);
}

void PlanRecorder::note_roll_back(uint64_t owner, int32_t length) {
  log_of(owner).roll_back(length);
}

void PlanRecorder::finish(uint64_t owner, std::span<const TokenId> sequence) {
  const auto found = logs_.extract(owner);
  if (!found) return;
  const std::string name = text("request{:06}", owner);
  if (found.mapped()->is_cut_short())
    log_warning(text("{} is past the limits of a plan, so only its start is recorded", name));
  LoweredPlan plan = std::move(*found.mapped()).plan(sequence);
  plan.name = name;
  if (!plan.ops.empty()) sink_(std::move(plan));
}

}  // namespace reprise
