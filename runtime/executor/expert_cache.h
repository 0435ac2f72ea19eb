#pragma once

#include <map>
#include <span>
#include <vector>

#include "kernels/expert_cache/expert_cache.h"
#include "kernels/linear/linear.h"
#include "runtime/executor/step_memory.h"

namespace reprise {

/// The host's side of a cache of experts: it adds the fetches to a stage's launches, and has the
/// slots give way to the heap. Which expert lies where, only the device knows.
class ExpertCache {
 public:
  /// All that it is made from must outlive it.
  ExpertCache(Device& device, const Program& program, const DeviceWeights& weights,
              const StepMemory& memory, Heap& heap);
  ExpertCache(const ExpertCache&) = delete;
  ExpertCache& operator=(const ExpertCache&) = delete;
  ~ExpertCache() { heap_.on_slab = nullptr; }

  /// A stage's launches, with its grouped products reading from the device.
  /// `origins` has a number for each launch, which passes to those that stand for it.
  std::vector<Launch> with_fetches(std::span<const Launch> launches,
                                   std::vector<size_t>& origins) const;

  /// Opens the slots that the heap has not used for a while. Call it before each step is packed.
  void take_back_room();
  /// Over all layers.
  int64_t open_slots() const;

  /// Queues a copy of the counts, which `counts` gives once the device has come that far.
  void fetch_counts();
  ExpertCounts counts() const;

 private:
  struct Layer {
    ExpertBooks books;
    ExpertMemory memory;
  };
  /// Which of the layers' matrices a product takes.
  struct Part {
    int32_t layer;
    int32_t index;
  };
  /// The same slot of all layers, which lie together.
  struct Slot {
    bool is_open = true;
    /// The heap's slabs in use that overlap it.
    int32_t slabs = 0;
    int64_t last_taken_step = 0;
  };

  void lay_out_books();
  void note_slab(StateLayout::Range range, bool is_taken);
  void set_slot(int32_t slot, bool is_open);

  const Part* part_of(const Launch& launch) const;
  /// The layer is the stage's `turn`th, which says at which end of the transit area it starts.
  PlaceExpertsArgs placing(int32_t layer, size_t turn) const;
  LinearArgs from_device(LinearArgs product, int32_t part) const;

  Device& device_;
  Heap& heap_;
  const ExpertRoom& room_;
  std::byte* base_;
  std::byte* transit_;
  std::vector<Layer> layers_;
  /// By the address of their first expert in host memory.
  std::map<const void*, Part> parts_;
  ExpertWork work_;
  std::vector<Slot> slots_;
  int64_t step_ = 0;
  Buffer counts_;
};

}  // namespace reprise
