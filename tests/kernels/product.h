#pragma once

#include "kernels/linear/linear.h"
#include "tests/kernels/grid.h"

namespace reprise {

/// The rows of x through `linear`, in a launch for `capacity` rows.
template <typename T = Bf16>
Grid product_on(Device& device, const Grid& x, int32_t capacity, const Matrix& matrix,
                const Row& bias) {
  const auto live = static_cast<int32_t>(x.size());
  const DeviceCount count(device, capacity, live);
  const DeviceGrid<Bf16> input(device, capacity, matrix.columns, x);
  const DeviceGrid<float> biases(device, bias);
  const DeviceGrid<T> y(device, capacity, matrix.gated ? matrix.rows / 2 : matrix.rows);
  LinearArgs args{count.count, input.rows(), matrix, bias.empty() ? nullptr : biases.data()};
  if constexpr (std::is_same_v<T, float>) {
    args.y_fp32 = y.rows();
  } else {
    args.y = y.rows();
  }
  const Buffer workspace = filled(device, device.workspace_bytes(args), 0xFF);
  args.workspace = workspace.get();
  device.launch(args);
  return y.fetch(live);
}

}  // namespace reprise
