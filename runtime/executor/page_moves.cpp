#include "runtime/executor/page_moves.h"

#include "kernels/attention/attention.h"
#include "kernels/row_copy/row_copy.h"
#include "kernels/support/format.h"
#include "runtime/operations/table.h"

namespace reprise {
namespace {

using Phase = StreamPagesArgs::Phase;

/// More rows than this pick so much of a sequence that its whole pages come quicker.
constexpr int32_t kMostRowsToPick = 32;

}  // namespace

PageMoves::PageMoves(const Stage& stage, const StateLayout& layout, std::byte* heap,
                     const Step& step, const PageWindow& window)
    : layout_(layout),
      heap_(heap),
      step_(step),
      window_(window),
      // A drafter's first pass makes the copies that the step after it would.
      splices_(!step.decode_only || stage.is_drafting()) {
  for (size_t i = 0; i < stage.operations.size(); ++i) {
    for (const Operand& operand : stage.operations[i].operands) {
      if (operand.kind != Operand::Kind::kPlane ||
          layout.planes()[operand.index].retention != Retention::kPaged)
        continue;
      if (operand.is_written()) {
        uses_.push_back({operand.index, i, i});
        continue;
      }
      Use& use = *std::ranges::find(uses_, operand.index, &Use::plane);
      use.is_picked =
          use.last == use.first && stage.operations[i].kind == &operations::sparse_attention;
      use.last = i;
    }
  }
  if (window.places > 0) choose_fetches();
}

void PageMoves::choose_fetches() {
  const bool picks =
      window_.has_line_caches() && (step_.decode_only || step_.bucket <= kMostRowsToPick);
  size_t free_from = 0;
  for (Use& use : uses_) {
    if (layout_.planes()[use.plane].is_pooled()) {
      use.fetch = Phase::kFetchChanged;
      continue;
    }
    if (use.first < free_from)
      fail("‹kv_resident› needs a program whose attention layers run one after another");
    if (use.last == use.first || (picks && use.is_picked)) use.fetch = Phase::kFetchWhole;
    use.free_from = std::exchange(free_from, use.last + 1);
  }
}

PageStrips PageMoves::strips_of(const Use& use) const {
  const Plane& plane = layout_.planes()[use.plane];
  return {static_cast<int32_t>(plane.strips[0].count),
          static_cast<int32_t>(plane.strips[0].entry_bytes),
          plane.strips.size() > 1 ? static_cast<int32_t>(plane.strips[1].count) : 0, plane.entries};
}

void PageMoves::stream(Phase phase, const Use& use, std::vector<Launch>& launches) const {
  launches.emplace_back(
      StreamPagesArgs{.step = step_,
                      .phase = phase,
                      .pages = window_.pages(layout_, use.plane, heap_),
                      .offset = layout_.plane_offset(BlockKind::kPage, use.plane),
                      .bytes = static_cast<int32_t>(layout_.planes()[use.plane].bytes)});
}

void PageMoves::add_before(size_t operation, const Launch& own,
                           std::vector<Launch>& launches) const {
  if (window_.places == 0) return;
  for (const Use& use : uses_) {
    const bool fetches_all = use.fetch == Phase::kFetch;
    if (fetches_all && use.free_from == operation) stream(Phase::kFetch, use, launches);
    if (use.first == operation) stream(fetches_all ? Phase::kAwait : use.fetch, use, launches);
    if (use.fetch != Phase::kFetchWhole || use.last != operation || use.first == operation)
      continue;
    const AttentionArgs& attention = *own.as<AttentionArgs>();
    if (attention.key_blocks.size != window_.line_positions)
      fail("‹kv_resident› needs a program whose key blocks all have one size");
    launches.emplace_back(
        FetchPickedArgs{.step = step_,
                        .blocks = attention.key_blocks,
                        .picked = attention.picked,
                        .pages = attention.pages,
                        .strips = strips_of(use),
                        .offset = layout_.plane_offset(BlockKind::kPage, use.plane),
                        .cache = window_.line_cache(layout_, use.plane, heap_)});
  }
}

void PageMoves::add_after(size_t operation, std::vector<Launch>& launches) const {
  for (const Use& use : uses_) {
    if (use.first != operation) continue;
    if (splices_)
      launches.emplace_back(
          SpliceArgs{step_, window_.pages(layout_, use.plane, heap_), strips_of(use)});
    if (window_.places > 0) stream(Phase::kStore, use, launches);
  }
}

}  // namespace reprise
