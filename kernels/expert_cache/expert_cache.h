#pragma once

// Experts that live in pinned host memory. Each layer has *slots* on the device for those most
// worth having. Any other that a step needs passes through a *transit* area, which all layers
// share. A *place* is a slot, or from `slots` on a part of that area.

#include "kernels/device/kernel.h"
#include "kernels/expert_cache/expert_counts.h"
#include "kernels/linear/segments.h"

namespace reprise {

/// The matrices of one expert.
inline constexpr int32_t kMaxExpertParts = 3;

// What a slot has in place of an expert. A closed one is memory that a sequence has taken.
inline constexpr int32_t kEmptySlot = -1;
inline constexpr int32_t kClosedSlot = -2;
inline constexpr int32_t kNoPlace = -1;

struct ExpertRecord {
  /// The share of recent tokens that took it, which is what it is worth.
  float share = 0;
  int32_t place = kNoPlace;
};

/// One layer's records, in device memory.
struct ExpertBooks {
  int32_t experts = 0;
  int32_t slots = 0;
  ExpertRecord* records = nullptr;
  /// For each slot.
  int32_t* owners = nullptr;
  /// The places of the transit area that the layer has taken in this step.
  int32_t* in_transit = nullptr;
};

/// Where a layer's experts lie. A place has the parts one after another.
struct ExpertMemory {
  struct Part {
    /// Of the first expert. The others follow it.
    const std::byte* host = nullptr;
    int64_t bytes = 0;
    /// See Matrix::up_data.
    int64_t up_offset = 0;
  };

  int32_t part_count = 0;
  Part parts[kMaxExpertParts];
  int32_t slots = 0;
  // Either stride may be negative.
  std::byte* first_slot = nullptr;
  int64_t slot_stride = 0;
  std::byte* first_transit = nullptr;
  int64_t transit_stride = 0;

  REPRISE_ANYWHERE std::byte* at(int32_t place) const {
    return place < slots ? first_slot + place * slot_stride
                         : first_transit + (place - slots) * transit_stride;
  }
  REPRISE_ANYWHERE int64_t expert_bytes() const {
    int64_t bytes = 0;
    for (int32_t part = 0; part < part_count; ++part) bytes += parts[part].bytes;
    return bytes;
  }
};

struct ExpertFetch {
  int32_t expert;
  int32_t place;
};

/// What a placing leaves for the fetch and the products, in device memory that all layers share.
struct ExpertWork {
  int32_t* fetch_count = nullptr;
  ExpertFetch* fetches = nullptr;
  /// The dispatch's segments, by whether their expert is there before the fetch.
  SegmentTable* present = nullptr;
  SegmentTable* absent = nullptr;
  /// By part, by half and by expert: the tables of GroupAddresses.
  void** addresses = nullptr;
  /// Since the start.
  ExpertCounts* counts = nullptr;
};

/// Gives a place to each expert that the step needs and lacks. It takes the slot of one that the
/// step does not need, if it is worth more than that. Of two equal ones the lower index goes first.
struct PlaceExpertsArgs {
  ExpertBooks books;
  ExpertMemory memory;
  ExpertWork work;
  /// The dispatch's table. Without it the experts are placed *ahead* of their routes: all that are
  /// absent, as far as there is room, and none leaves its slot.
  const SegmentTable* segments = nullptr;
  /// The experts that a row takes.
  int32_t used = 0;
  /// Whether some were placed ahead in this step.
  bool follows_ahead = false;
  /// The transit area has at least one for each expert. Neighbouring layers start from its two
  /// ends.
  int32_t transit_places = 0;
  /// For placing ahead: `in_transit` of the layer before, if that is still at work.
  const int32_t* taken_by_neighbour = nullptr;
};

/// Copies the experts that the last placing has listed.
struct FetchExpertsArgs {
  enum class Phase : uint8_t {
    kInTurn,
    /// Beside the operations that follow, until the next kAwait.
    kBeside,
    kAwait,
  };

  Phase phase = Phase::kInTurn;
  ExpertMemory memory;
  ExpertWork work;
};

/// Empties one slot of every layer, and opens or closes it.
struct SetExpertSlotArgs {
  /// The first layer's. Those of the others follow, `experts` records and `slots` owners apart.
  ExpertBooks books;
  int32_t layers = 0;
  int32_t slot = 0;
  bool is_open = false;

  REPRISE_ANYWHERE void apply(int32_t layer) const {
    int32_t& owner = books.owners[layer * books.slots + slot];
    if (owner >= 0) books.records[layer * books.experts + owner].place = kNoPlace;
    owner = is_open ? kEmptySlot : kClosedSlot;
  }
};

REPRISE_KERNEL(PlaceExpertsArgs, "place_experts");
REPRISE_KERNEL(FetchExpertsArgs, "fetch_experts");
REPRISE_KERNEL(SetExpertSlotArgs, "set_expert_slot");

}  // namespace reprise
