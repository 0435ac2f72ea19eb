#pragma once

#include <functional>
#include <map>

#include "kernels/device/device.h"

namespace reprise {

/// One stage, captured once for each bucket of row counts. Kernels skip the rows past the live
/// count, so a bucket pads nothing: it only picks tile shapes and grids.
class BucketGraphs {
 public:
  using Bind = std::function<std::vector<Operation>(int32_t bucket)>;

  /// Covers 1 to `most_rows` rows.
  BucketGraphs(Device& device, int32_t most_rows, Bind bind);

  int32_t most_rows() const { return graphs_.rbegin()->first; }
  void run(int32_t rows, bool eager);

 private:
  Device& device_;
  Bind bind_;
  std::map<int32_t, std::unique_ptr<Graph>> graphs_;
};

}  // namespace reprise
