#pragma once

// Rows of numbers on the host, and their guarded copies on a device.

#include <span>
#include <vector>

#include <gtest/gtest.h>

#include "kernels/device/device.h"
#include "kernels/step/step_plan.h"

namespace reprise {

using Row = std::vector<double>;
using Grid = std::vector<Row>;

/// What rounding every value of a row to bf16 once can cost, with a little for fp32 sums.
inline constexpr double kBf16Error = 4e-3;
inline constexpr double kFp32Error = 2e-5;

double as_bf16(double value);
double sigmoid(double x);
double silu(double x);
/// x / sqrt(mean(x²) + epsilon) · (offset + weight), in place.
void rms_norm(std::span<double> x, const Row& weight, double offset, double epsilon);

/// Seeded values that bf16 holds exactly.
Row random_row(uint64_t seed, int32_t width, float low = -1, float high = 1);
Grid random_grid(uint64_t seed, int32_t rows, int32_t width, float low = -1, float high = 1);

/// Each row's distance from the expected row is within `tolerance` of that row's length.
testing::AssertionResult rows_near(const Grid& actual, const Grid& expected, double tolerance);
testing::AssertionResult same_bits(const Grid& actual, const Grid& expected);

/// Rows of Bf16 or float. All around and past them is NaN, which must survive.
template <typename T>
class DeviceGrid {
 public:
  DeviceGrid(Device& device, int32_t capacity, int32_t width, const Grid& first_rows = {});
  DeviceGrid(Device& device, const Row& values)
      : DeviceGrid(device, 1, static_cast<int32_t>(values.size()), {values}) {}

  Rows<T> rows() const { return rows_; }
  T* data() const { return rows_.data; }
  /// The first `live` rows. Fails the test if anything else was written.
  Grid fetch(int32_t live) const;

 private:
  Device& device_;
  size_t elements_;
  Buffer memory_;
  Rows<T> rows_;
};

/// A matrix whose padding is NaN.
struct DeviceMatrix {
  DeviceMatrix(Device& device, int32_t rows, int32_t columns, bool gated = false);
  DeviceMatrix(Device& device, const Grid& values, bool gated = false);

  Matrix matrix;
  Buffer memory;
};

Buffer filled(Device& device, size_t bytes, uint8_t byte);

/// A live row count in device memory.
struct DeviceCount {
  DeviceCount(Device& device, int32_t capacity, int32_t live);

  Buffer memory;
  RowCount count;
};

/// A plan, encoded and uploaded.
struct DeviceStep {
  DeviceStep(Device& device, const StepPlan& plan, const StepLimits& limits, int32_t bucket);

  Buffer memory;
  Step step;
  int32_t shared_queries;
};

}  // namespace reprise
