#include "runtime/executor/bucket_graphs.h"

#include <algorithm>

namespace reprise {
namespace {

// Follows the row tiles of the products: 8 to 128, then whole tiles, ever more at a time.
int32_t bucket_after(int32_t rows) {
  constexpr int32_t kTile = 128;
  if (rows < kTile) return std::max(8, 2 * rows);
  return round_up(rows + rows / 8, kTile);
}

}  // namespace

BucketGraphs::BucketGraphs(Device& device, int32_t most_rows, Bind bind)
    : device_(device), bind_(std::move(bind)) {
  for (int32_t bucket = 0; bucket < most_rows;) {
    bucket = std::min(bucket_after(bucket), most_rows);
    graphs_.emplace(bucket, device.capture(bind_(bucket)));
  }
}

void BucketGraphs::run(int32_t rows, bool eager) {
  const auto& [bucket, graph] = *graphs_.lower_bound(rows);
  if (eager) {
    for (const Operation& operation : bind_(bucket)) device_.launch(operation);
  } else {
    graph->replay();
  }
}

}  // namespace reprise
