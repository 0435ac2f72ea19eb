#include "runtime/executor/bind.h"

#include <iterator>

#include "kernels/draft/draft.h"
#include "kernels/readout/readout.h"
#include "runtime/executor/mask_layout.h"
#include "runtime/executor/page_moves.h"
#include "runtime/program/places.h"

namespace reprise {
namespace {

StepTable* table_in(const Buffer& buffer) { return reinterpret_cast<StepTable*>(buffer.get()); }

OutputResult* results_of(const StepMemory& memory) {
  return reinterpret_cast<OutputResult*>(memory.results.get());
}

}  // namespace

std::vector<Launch> Binder::bind(std::string_view stage_name, const Step& step, RowCount count,
                                 LaunchPlaces* places) const {
  const Stage& stage = *program_.computation().stage(stage_name);
  const PageMoves moves(stage, program_.geometry().state, memory_.heap.get(), step, memory_.window);
  std::vector<Launch> launches;
  // The operation that each launch serves.
  std::vector<size_t> origins;
  for (size_t i = 0; i < stage.operations.size(); ++i) {
    const Operation& operation = stage.operations[i];
    Launch own = operation.kind->bind({program_.view(stage, operation), *this, step, count});
    moves.add_before(i, own, launches);
    launches.push_back(std::move(own));
    moves.add_after(i, launches);
    origins.resize(launches.size(), i);
  }
  if (experts_ != nullptr) launches = experts_->with_fetches(launches, origins);
  if (places != nullptr) {
    const std::vector<OperationPlace> of_operations = places_of(program_, stage);
    for (const size_t origin : origins) places->push_back(of_operations[origin].name());
  }
  return launches;
}

std::vector<Launch> Binder::trunk(int32_t bucket, bool decode_only, LaunchPlaces* places) const {
  const Step step{table_in(memory_.table), memory_.limits, bucket, decode_only};
  return bind(kTrunk, step, step.rows(), places);
}

std::vector<Launch> Binder::head(int32_t bucket, LaunchPlaces* places) const {
  StepTable* table = table_in(memory_.table);
  const Step step{table, memory_.limits, bucket};
  std::vector<Launch> launches = bind(kHead, step, {bucket, &table->slice_count}, places);
  launches.push_back(readout(step, logits()));
  if (bucket == memory_.limits.slice) launches.emplace_back(NextSliceArgs{table, bucket});
  return launches;
}

std::vector<Launch> Binder::drafter(int32_t bucket, LaunchPlaces* places) const {
  const Step step{table_in(memory_.draft_table), memory_.limits, bucket, /*decode_only=*/true};
  std::vector<Launch> launches = bind(kDraftTrunk, step, step.rows(), places);
  std::ranges::move(bind(kDraftHead, step, step.rows(), places), std::back_inserter(launches));
  launches.push_back(readout(step, draft_logits()));
  launches.emplace_back(ProposeArgs{step, results_of(memory_), table_in(memory_.table)});
  return launches;
}

Launch Binder::count_drafts() const {
  return CountDraftsArgs{table_in(memory_.table), results_of(memory_)};
}

Launch Binder::accept() const {
  return AcceptArgs{table_in(memory_.table), results_of(memory_),
                    reinterpret_cast<int32_t*>(memory_.accepted.get())};
}

Launch Binder::readout(const Step& step, Rows<const float> of_logits) const {
  const auto* masks = reinterpret_cast<const uint32_t*>(memory_.masks.get());
  return ReadoutArgs{.step = step,
                     .logits = of_logits,
                     .workspace = memory_.readout_workspace.get(),
                     .results = results_of(memory_),
                     .target_logprobs = reinterpret_cast<float*>(memory_.target_logprobs.get()),
                     .mask_indices = reinterpret_cast<const int32_t*>(masks),
                     .masks = masks + MaskLayout(memory_.limits, program_.geometry()).start_of(0)};
}

std::pair<std::byte*, int64_t> Binder::rows(const Stage& stage, const Operand& operand) const {
  const Computation& computation = program_.computation();
  const size_t skipped = operand.first * bytes_of(computation.element_of(stage, operand));
  if (operand.kind == Operand::Kind::kInput)
    return {memory_.inputs[operand.index].get() + skipped,
            computation.inputs[operand.index].entry_bytes()};
  const Stage& owner =
      operand.kind == Operand::Kind::kRows ? stage : computation.stages[stage.source];
  const ArenaBuffer& buffer = owner.buffers[operand.index];
  const Buffer& arena =
      owner.rows == Stage::RowSet::kStep ? memory_.trunk_arena : memory_.head_arena;
  return {arena.get() + buffer.offset * most_rows_of(owner, memory_.limits) + skipped,
          buffer.pitch};
}

Matrix Binder::matrix(const Operand& operand, const WeightShape&) const {
  return weights_.matrix(operand.index, operand.first);
}

const float* Binder::vector(const Operand& operand) const { return weights_.vector(operand.index); }

Blocks Binder::blocks(const Operand& operand, BlockKind kind) const {
  return {memory_.heap.get() + program_.geometry().state.plane_offset(kind, operand.index)};
}

PlanePages Binder::pages(const Operand& operand) const {
  return memory_.window.pages(program_.geometry().state, operand.index, memory_.heap.get());
}

std::byte* Binder::workspace(std::string_view kernel) const {
  return memory_.workspaces.at(kernel).get();
}

const OutputResult* Binder::last_results() const { return results_of(memory_); }

}  // namespace reprise
