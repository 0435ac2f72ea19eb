#pragma once

#include <functional>
#include <map>

#include "runtime/executor/device_trace.h"
#include "runtime/executor/step_runner.h"

namespace reprise {

/// The buckets that cover 1 to `most_rows` rows.
std::vector<int32_t> buckets_up_to(int32_t most_rows);

/// One stage, captured once for each bucket of row counts. Kernels skip the rows past the live
/// count, so a bucket pads nothing: it only picks tile shapes and grids.
class BucketGraphs {
 public:
  /// `places` is null unless a trace wants them.
  using Bind = std::function<std::vector<Launch>(int32_t bucket, LaunchPlaces* places)>;

  BucketGraphs(Device& device, const char* name, int32_t most_rows, Bind bind);

  int32_t most_rows() const { return graphs_.rbegin()->first; }
  std::vector<Launch> launches(int32_t rows) const {
    return bind_(graphs_.lower_bound(rows)->first, nullptr);
  }
  void run(int32_t rows, const StepOptions& options, DeviceTrace& spans);

 private:
  Device& device_;
  const char* name_;
  Bind bind_;
  std::map<int32_t, std::unique_ptr<Graph>> graphs_;
};

}  // namespace reprise
