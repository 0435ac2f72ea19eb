#include "runtime/executor/expert_room.h"

#include <algorithm>

#include "kernels/expert_cache/expert_cache.h"
#include "kernels/step/blocks.h"
#include "kernels/support/format.h"
#include "runtime/program/expert_layers.h"
#include "runtime/program/program_generated.h"
#include "runtime/program/weight_bytes.h"

namespace reprise {
namespace {

template <typename BytesOf>
ExpertSizes add_up_experts(const Program& program, const BytesOf& bytes_of_part) {
  const ExpertLayers layers(program);
  ExpertSizes sizes{static_cast<int32_t>(layers.weights.size()), layers.experts};
  for (const std::vector<uint32_t>& layer : layers.weights) {
    uint64_t bytes = 0;
    for (const uint32_t index : layer) bytes += bytes_of_part(index);
    sizes.slot_bytes += bytes;
    sizes.widest = std::max(sizes.widest, bytes);
  }
  return sizes;
}

}  // namespace

uint64_t ExpertSizes::book_bytes() const {
  if (layers == 0) return 0;
  constexpr uint64_t kOfEach = sizeof(ExpertRecord) + 2 * sizeof(int32_t);
  constexpr uint64_t kOfWork =
      sizeof(ExpertFetch) + 2 * sizeof(Segment) + 2 * sizeof(void*) * kMaxExpertParts;
  // The rest is for the headers and for alignment.
  return round_up(count() * kOfEach + in_layer * kOfWork + 2 * kBlockUnit, kBlockUnit);
}

ExpertSizes expert_sizes(const Program& program, const DeviceWeights& weights) {
  if (!weights.has_experts_on_host()) return {};
  const ExpertSizes sizes =
      add_up_experts(program, [&](uint32_t index) { return weights.group_stride(index); });
  if (sizes.layers == 0) fail("the program has no experts that a cache could hold");
  return sizes;
}

ExpertSizes expected_expert_sizes(const Program& program) {
  return add_up_experts(program, [&](uint32_t index) {
    return device_bytes_of(*program.root().weights()->Get(index));
  });
}

ExpertRoom::ExpertRoom(const ExpertSizes& of_model, std::optional<int64_t> wanted, uint64_t room)
    : sizes(of_model) {
  if (sizes.layers == 0) return;
  count = std::clamp<int64_t>(wanted.value_or(sizes.count()), 0, sizes.count());
  const uint64_t asked = wanted ? slots_in(0) * sizes.slot_bytes : 0;
  if (sizes.least_bytes() + asked > room) {
    throw OutOfMemory(
        text("not enough memory for {}: {} needed, {} MiB left",
             wanted ? text("an ‹expert_cache› of {}", grouped(*wanted)) : "one layer's experts",
             mebibytes(sizes.least_bytes() + asked), grouped(room >> 20)));
  }
  // With room for the absent experts of two layers, the bus stays busy through a long prefill.
  const uint64_t free = room - sizes.least_bytes();
  const int64_t kept =
      std::min<int64_t>(slots_in(0), static_cast<int64_t>(free / 4 * 3 / sizes.slot_bytes));
  const auto affordable = static_cast<int64_t>((free - asked) / 16 / sizes.widest);
  transit_places = sizes.in_layer + static_cast<int32_t>(std::clamp<int64_t>(
                                        sizes.in_layer - 2 * kept, 0, affordable));
}

void ExpertRoom::share(uint64_t heap_bytes, uint64_t room) {
  shared_bytes = heap_bytes;
  if (sizes.layers == 0) return;
  shared_bytes =
      std::min(heap_bytes + slots_in(0) * sizes.slot_bytes, room) / kBlockUnit * kBlockUnit;
  count = std::min(count, static_cast<int64_t>(shared_bytes / sizes.slot_bytes) * sizes.layers);
  slots = slots_in(0);
}

}  // namespace reprise
