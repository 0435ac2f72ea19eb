#include "tools/bench/kept_routes.h"

#include <algorithm>
#include <map>

#include "kernels/dispatch/dispatch.h"
#include "kernels/expert_cache/expert_cache.h"
#include "kernels/linear/linear.h"
#include "kernels/support/format.h"

namespace reprise {

KeptRoutes::KeptRoutes(Device& device, std::vector<Launch>& launches) : device_(device) {
  // By the place in the arena that each stands for at this point of the step.
  std::map<const SegmentTable*, DispatchTable> kept;
  for (Launch& launch : launches) {
    if (launch.as<PlaceExpertsArgs>() != nullptr)
      fail("kernels are timed with all experts on the device; bench experts times a cache of them");
    if (const auto* dispatch = launch.as<DispatchArgs>()) {
      DispatchArgs args = *dispatch;
      const int32_t capacity = args.rows.capacity;
      const size_t bytes = sizeof(int32_t) * capacity * DispatchTable::row_words(args.table.slots);
      std::byte* memory = tables_.emplace_back(device.allocate(bytes, "a layer's routes")).get();
      args.table = kept[dispatch->table.segments] = {memory, capacity, args.table.slots};
      launch = args;
    } else if (const auto* combine = launch.as<CombineArgs>()) {
      CombineArgs args = *combine;
      args.table = kept.at(args.table.segments);
      launch = args;
    } else if (const auto* product = launch.as<LinearArgs>();
               product != nullptr && product->is_grouped()) {
      LinearArgs args = *product;
      args.segments = kept.at(args.segments).segments;
      args.rows.live = &args.segments->rows;
      launch = args;
    }
  }
  if (tables_.empty()) return;
  for (const Launch& launch : launches) device.launch(launch);
}

KeptRoutes::Spread KeptRoutes::spread() const {
  Spread spread;
  const auto layers = static_cast<double>(tables_.size());
  for (const Buffer& memory : tables_) {
    const auto* there = reinterpret_cast<const SegmentTable*>(memory.get());
    SegmentTable table{};
    device_.download(&table, there, sizeof(table));
    device_.synchronize();
    std::vector<Segment> segments(table.count);
    device_.download(segments.data(), there->segments(), table.count * sizeof(Segment));
    device_.synchronize();
    double most = 0;
    for (const Segment& segment : segments)
      most = std::max<double>(most, segment.end - segment.first);
    spread.touched_experts += table.count / layers;
    spread.busiest_to_mean += most * table.count / std::max(table.rows, 1) / layers;
  }
  return spread;
}

}  // namespace reprise
