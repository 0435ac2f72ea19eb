#pragma once

#include <memory_resource>
#include <unordered_map>

#include "kernels/step/step_plan.h"
#include "runtime/executor/forest.h"

namespace reprise {

/// The Gated DeltaNet half of a step: conv history, scan chains and hand-offs. A block is taken
/// only when a slot, a checkpoint or a child asks for what it would hold.
class RecurrentPacker {
 public:
  RecurrentPacker(Heap& heap, StepPlan& plan) : heap_(heap), plan_(plan) {}

  /// Call for each run in order, once the plan has its rows.
  void add(const PlacedRun& placed);
  /// Gives `prefix`, which ends within the run, its state and rows. A run's slot comes last.
  void keep(const PlacedRun& placed, Prefix& prefix, bool is_slot);

 private:
  void link_history(const PlacedRun& placed);
  void add_chain(const PlacedRun& placed);
  /// The chunk of this step that ends at `position`; -1 if the root holds that state.
  int32_t chunk_ending_at(const PlacedRun& placed, int32_t position) const;
  BlockRef keep_state(const PlacedRun& placed, int32_t position, bool is_slot);
  /// The block in a table entry, which is allocated if the entry has none yet.
  const BlockRef& block_in(BlockId& entry, BlockKind kind);

  Heap& heap_;
  StepPlan& plan_;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<BlockId, BlockRef> written_{&arena_};
};

}  // namespace reprise
