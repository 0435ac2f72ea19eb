#include "runtime/executor/expert_cache.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "kernels/dispatch/dispatch.h"
#include "runtime/program/expert_layers.h"

namespace reprise {
namespace {

/// With this many rows for each expert, a step takes nearly all of them.
constexpr int32_t kRowsToFetchAhead = 6;
/// Some blocks come and go with every step.
constexpr int64_t kStepsToReopen = 8;

}  // namespace

ExpertCache::ExpertCache(Device& device, const Program& program, const DeviceWeights& weights,
                         const StepMemory& memory, Heap& heap)
    : device_(device),
      heap_(heap),
      room_(memory.experts),
      base_(memory.heap.get()),
      transit_(base_ + room_.shared_bytes + memory.window.bytes),
      slots_(room_.slots),
      counts_(device.allocate_staging(sizeof(ExpertCounts))) {
  new (counts_.get()) ExpertCounts();
  const ExpertLayers layers(program);
  std::byte* slot_end = base_ + room_.shared_bytes;
  for (const std::vector<uint32_t>& indices : layers.weights) {
    const auto layer = static_cast<int32_t>(layers_.size());
    ExpertMemory& own = layers_.emplace_back().memory;
    for (const uint32_t index : indices) {
      const Matrix& first = weights.matrix(index);
      const auto* host = static_cast<const std::byte*>(first.data);
      parts_[host] = {layer, own.part_count};
      own.parts[own.part_count++] = {
          host, static_cast<int64_t>(weights.group_stride(index)),
          first.has_two_encodings() ? static_cast<const std::byte*>(first.up_data) - host : 0};
    }
    own.slots = room_.slots_in(layer);
    if (own.slots == 0) continue;
    own.first_slot = slot_end -= own.expert_bytes();
    own.slot_stride = -static_cast<int64_t>(room_.sizes.slot_bytes);
  }
  lay_out_books();
  heap.on_slab = [this](StateLayout::Range range, bool is_taken) { note_slab(range, is_taken); };
}

void ExpertCache::lay_out_books() {
  std::byte* next = transit_ + room_.transit_bytes();
  const auto take = [&]<typename T>(int64_t count, T value) {
    const std::vector<T> values(count, value);
    if (count > 0) device_.upload(next, static_cast<const void*>(values.data()), count * sizeof(T));
    return reinterpret_cast<T*>(
        std::exchange(next, next + round_up(count * sizeof(T), kVectorBytes)));
  };
  const ExpertSizes& sizes = room_.sizes;
  const auto take_table = [&] {
    return reinterpret_cast<SegmentTable*>(take(1 + sizes.in_layer, Segment()));
  };
  work_ = {.fetch_count = take(1, int32_t{0}),
           .fetches = take(sizes.in_layer, ExpertFetch()),
           .present = take_table(),
           .absent = take_table(),
           .addresses = take(2 * kMaxExpertParts * sizes.in_layer, static_cast<void*>(nullptr)),
           .counts = take(1, ExpertCounts())};
  ExpertRecord* records = take(sizes.count(), ExpertRecord());
  int32_t* owners = take(int64_t{sizes.layers} * room_.slots, kEmptySlot);
  int32_t* in_transit = take(sizes.layers, int32_t{0});
  for (int32_t i = 0; i < sizes.layers; ++i) {
    layers_[i].books = {sizes.in_layer, room_.slots_in(i), records + i * sizes.in_layer,
                        owners + i * room_.slots, in_transit + i};
  }
}

// Slots are closed before the heap lends their memory, so whatever orders a block's new use after
// its old one also orders it after the steps that read those experts.
void ExpertCache::note_slab(StateLayout::Range range, bool is_taken) {
  const uint64_t bytes = room_.sizes.slot_bytes;
  const uint64_t end =
      std::min<uint64_t>(divide_up(room_.shared_bytes - range.first, bytes), slots_.size());
  for (uint64_t index = (room_.shared_bytes - range.second) / bytes; index < end; ++index) {
    Slot& slot = slots_[index];
    slot.slabs += is_taken ? 1 : -1;
    slot.last_taken_step = step_;
    if (is_taken && slot.is_open) set_slot(static_cast<int32_t>(index), false);
  }
}

void ExpertCache::take_back_room() {
  ++step_;
  for (int32_t index = 0; index < std::ssize(slots_); ++index) {
    const Slot& slot = slots_[index];
    if (slot.is_open || slot.slabs > 0 || step_ - slot.last_taken_step < kStepsToReopen) continue;
    // A copy for a request that has gone may still be on its way there.
    device_.join_copies();
    set_slot(index, true);
  }
}

void ExpertCache::set_slot(int32_t slot, bool is_open) {
  slots_[slot].is_open = is_open;
  device_.launch(SetExpertSlotArgs{layers_[0].books, room_.sizes.layers, slot, is_open});
}

int64_t ExpertCache::open_slots() const {
  const int64_t layers = room_.sizes.layers;
  int64_t count = 0;
  for (int64_t index = 0; index < std::ssize(slots_); ++index)
    count += slots_[index].is_open ? std::min(layers, room_.count - index * layers) : 0;
  return count;
}

void ExpertCache::fetch_counts() {
  device_.download(counts_.get(), work_.counts, sizeof(ExpertCounts));
}

ExpertCounts ExpertCache::counts() const {
  // A later step's copy may be arriving.
  auto& latest = *reinterpret_cast<ExpertCounts*>(counts_.get());
  return {std::atomic_ref(latest.hits), std::atomic_ref(latest.misses),
          std::atomic_ref(latest.fetched_bytes)};
}

const ExpertCache::Part* ExpertCache::part_of(const Launch& launch) const {
  const auto* product = launch.as<LinearArgs>();
  return product != nullptr && product->is_grouped() ? &parts_.at(product->weight.data) : nullptr;
}

PlaceExpertsArgs ExpertCache::placing(int32_t layer, size_t turn) const {
  PlaceExpertsArgs args{layers_[layer].books, layers_[layer].memory, work_};
  args.transit_places = room_.transit_places;
  const auto stride = static_cast<int64_t>(room_.sizes.widest);
  args.memory.first_transit = turn % 2 == 0 ? transit_ : transit_ + room_.transit_bytes() - stride;
  args.memory.transit_stride = turn % 2 == 0 ? stride : -stride;
  return args;
}

LinearArgs ExpertCache::from_device(LinearArgs product, int32_t part) const {
  product.weight.data = base_;
  if (product.weight.has_two_encodings()) product.weight.up_data = base_;
  product.groups.data = work_.addresses + 2 * part * product.groups.count;
  product.groups.up_data = product.groups.data + product.groups.count;
  return product;
}

std::vector<Launch> ExpertCache::with_fetches(std::span<const Launch> launches,
                                              std::vector<size_t>& origins) const {
  using Phase = FetchExpertsArgs::Phase;
  std::vector<int32_t> order;
  bool goes_ahead = false;
  for (const Launch& launch : launches) {
    const Part* part = part_of(launch);
    if (part == nullptr || part->index != 0) continue;
    order.push_back(part->layer);
    goes_ahead = launch.as<LinearArgs>()->rows.capacity >= kRowsToFetchAhead * room_.sizes.in_layer;
  }

  std::vector<Launch> all;
  const auto add_fetch = [&](const PlaceExpertsArgs& placed, Phase phase) {
    all.emplace_back(FetchExpertsArgs{phase, placed.memory, work_});
  };
  const auto add_ahead = [&](size_t turn) {
    if (!goes_ahead || turn == order.size()) return;
    PlaceExpertsArgs ahead = placing(order[turn], turn);
    if (turn > 0) ahead.taken_by_neighbour = layers_[order[turn - 1]].books.in_transit;
    all.emplace_back(ahead);
    add_fetch(ahead, Phase::kBeside);
  };
  add_ahead(0);
  size_t turn = 0;
  int32_t used = 0;
  const std::vector<size_t> given = std::exchange(origins, {});
  for (size_t i = 0; i < launches.size(); origins.resize(all.size(), given[i++])) {
    const Launch& launch = launches[i];
    if (const auto* dispatch = launch.as<DispatchArgs>()) used = dispatch->table.slots;
    const Part* part = part_of(launch);
    if (part == nullptr) {
      all.push_back(launch);
      continue;
    }
    LinearArgs product = from_device(*launch.as<LinearArgs>(), part->index);
    if (part->index == 0) {
      PlaceExpertsArgs placed = placing(part->layer, turn++);
      placed.segments = product.segments;
      placed.used = used;
      placed.follows_ahead = goes_ahead;
      if (goes_ahead) add_fetch(placed, Phase::kAwait);
      all.emplace_back(placed);
      add_fetch(placed, goes_ahead ? Phase::kInTurn : Phase::kBeside);
      add_ahead(turn);
      if (!goes_ahead) {
        // The experts that are there are multiplied while the others come.
        product.segments = work_.present;
        all.emplace_back(product);
        add_fetch(placed, Phase::kAwait);
        product.segments = work_.absent;
      }
    }
    all.emplace_back(product);
  }
  return all;
}

}  // namespace reprise
