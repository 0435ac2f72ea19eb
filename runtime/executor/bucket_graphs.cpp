#include "runtime/executor/bucket_graphs.h"

#include <algorithm>

#include "kernels/support/format.h"
#include "kernels/support/rows.h"
#include "runtime/support/trace.h"

namespace reprise {
namespace {

// Follows the row tiles of the products: 8 to 128, then whole tiles, ever more at a time.
int32_t bucket_after(int32_t rows) {
  constexpr int32_t kTile = 128;
  if (rows < kTile) return std::max(kLeastBucket, 2 * rows);
  return round_up(rows + rows / 8, kTile);
}

}  // namespace

std::vector<int32_t> buckets_up_to(int32_t most_rows) {
  std::vector<int32_t> buckets;
  for (int32_t bucket = 0; bucket < most_rows; buckets.push_back(bucket)) {
    bucket = std::min(bucket_after(bucket), most_rows);
  }
  return buckets;
}

BucketGraphs::BucketGraphs(Device& device, const char* name, int32_t most_rows, Bind bind)
    : device_(device), name_(name), bind_(std::move(bind)) {
  const TraceSpan span("capture");
  for (const int32_t bucket : buckets_up_to(most_rows))
    graphs_.emplace(bucket, device.capture(bind_(bucket, nullptr)));
}

void BucketGraphs::run(int32_t rows, const StepOptions& options, DeviceTrace& spans) {
  const auto found = graphs_.lower_bound(rows);
  const auto launch = [&] {
    if (!options.eager && !is_tracing_kernels()) return found->second->replay();
    LaunchPlaces places;
    const std::vector<Launch> all = bind_(found->first, is_tracing_kernels() ? &places : nullptr);
    places.resize(all.size());
    for (size_t i = 0; i < all.size(); ++i) {
      is_tracing_kernels() ? spans.launch(all[i], std::move(places[i])) : device_.launch(all[i]);
      if (options.after_launch) options.after_launch(all[i]);
    }
  };
  if (!is_tracing()) return launch();
  spans.record(name_, text("{} rows, bucket {}", rows, found->first), launch);
}

}  // namespace reprise
