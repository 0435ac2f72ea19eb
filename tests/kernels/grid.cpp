#include "tests/kernels/grid.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace reprise {
namespace {

constexpr uint8_t kPoison = 0xFF;
constexpr int32_t kGuardColumns = 8;

void convert(double value, float& to) { to = static_cast<float>(value); }
void convert(double value, Bf16& to) { to = to_bf16(static_cast<float>(value)); }
double value_of(float value) { return value; }
double value_of(Bf16 value) { return to_float(value); }

}  // namespace

double as_bf16(double value) { return to_float(to_bf16(static_cast<float>(value))); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double silu(double x) { return x * sigmoid(x); }

void rms_norm(std::span<double> x, const Row& weight, double offset, double epsilon) {
  double squares = 0;
  for (const double value : x) squares += value * value;
  const double scale = 1 / std::sqrt(squares / static_cast<double>(x.size()) + epsilon);
  for (size_t i = 0; i < x.size(); ++i) x[i] *= scale * (offset + weight[i]);
}

Row random_row(uint64_t seed, int32_t width, float low, float high) {
  Row row(width);
  for (int32_t i = 0; i < width; ++i) row[i] = as_bf16(UniformStream{seed, low, high}.at(i));
  return row;
}

Grid random_grid(uint64_t seed, int32_t rows, int32_t width, float low, float high) {
  Grid grid(rows);
  for (int32_t i = 0; i < rows; ++i) grid[i] = random_row(random_bits(seed, i), width, low, high);
  return grid;
}

testing::AssertionResult rows_near(const Grid& actual, const Grid& expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " rows; expected " << expected.size();
  }
  for (size_t row = 0; row < actual.size(); ++row) {
    double distance = 0;
    double length = 0;
    for (size_t i = 0; i < expected[row].size(); ++i) {
      distance += std::pow(actual[row].at(i) - expected[row][i], 2);
      length += std::pow(expected[row][i], 2);
    }
    if (std::sqrt(distance) <= tolerance * std::sqrt(length)) continue;
    return testing::AssertionFailure() << "row " << row << " is off by "
                                       << std::sqrt(distance / length) << "; allowed " << tolerance;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult same_bits(const Grid& actual, const Grid& expected) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " rows; expected " << expected.size();
  }
  for (size_t row = 0; row < actual.size(); ++row) {
    for (size_t i = 0; i < expected[row].size(); ++i) {
      const double value = actual[row].at(i);
      if (!std::isnan(value) &&
          std::bit_cast<uint64_t>(value) == std::bit_cast<uint64_t>(expected[row][i])) {
        continue;
      }
      return testing::AssertionFailure() << "row " << row << ", column " << i << " is " << value
                                         << "; expected " << expected[row][i];
    }
  }
  return testing::AssertionSuccess();
}

Buffer filled(Device& device, size_t bytes, uint8_t byte) {
  Buffer memory = device.allocate(bytes, "a test");
  device.fill(memory.get(), byte, bytes);
  return memory;
}

template <typename T>
DeviceGrid<T>::DeviceGrid(Device& device, int32_t capacity, int32_t width, const Grid& first_rows)
    : device_(device) {
  const int64_t pitch = round_up(width, kGuardColumns) + kGuardColumns;
  elements_ = kGuardColumns + capacity * pitch;
  std::vector<T> host(elements_);
  std::memset(host.data(), kPoison, elements_ * sizeof(T));
  for (size_t row = 0; row < first_rows.size(); ++row) {
    for (int32_t i = 0; i < width; ++i) {
      convert(first_rows[row].at(i), host.at(kGuardColumns + row * pitch + i));
    }
  }
  memory_ = device.allocate(elements_ * sizeof(T), "a test");
  device.upload(memory_.get(), host.data(), elements_ * sizeof(T));
  rows_ = {reinterpret_cast<T*>(memory_.get()) + kGuardColumns, pitch, width};
}

template <typename T>
Grid DeviceGrid<T>::fetch(int32_t live) const {
  std::vector<T> host(elements_);
  device_.download(host.data(), memory_.get(), elements_ * sizeof(T));
  device_.synchronize();
  Grid grid(live, Row(rows_.width));
  for (int32_t row = 0; row < live; ++row) {
    T* values = &host.at(kGuardColumns + row * rows_.pitch);
    for (int32_t i = 0; i < rows_.width; ++i) grid[row][i] = value_of(values[i]);
    std::memset(values, kPoison, rows_.width * sizeof(T));
  }
  int64_t strays = 0;
  for (const std::byte byte : std::as_bytes(std::span(host))) strays += byte != std::byte{kPoison};
  EXPECT_EQ(strays, 0) << "bytes were written outside the " << live << " live rows";
  return grid;
}

template class DeviceGrid<Bf16>;
template class DeviceGrid<float>;

DeviceMatrix::DeviceMatrix(Device& device, int32_t rows, int32_t columns, bool gated)
    : matrix{nullptr, rows, columns, gated},
      memory(filled(device, device.matrix_bytes(matrix), kPoison)) {
  matrix.data = memory.get();
}

DeviceMatrix::DeviceMatrix(Device& device, const Grid& values, bool gated)
    : DeviceMatrix(device, static_cast<int32_t>(values.size()),
                   static_cast<int32_t>(values[0].size()), gated) {
  std::vector<Bf16> flat;
  for (const Row& row : values) {
    for (const double value : row) convert(value, flat.emplace_back());
  }
  // In two uneven parts, as a fused weight is stored.
  const int32_t first = matrix.rows / 3 + 1;
  device.store_rows(matrix, 0, first, flat.data());
  device.store_rows(matrix, first, matrix.rows - first, flat.data() + first * matrix.columns);
}

DeviceCount::DeviceCount(Device& device, int32_t capacity, int32_t live)
    : memory(device.allocate(sizeof(live), "a test")),
      count{capacity, reinterpret_cast<const int32_t*>(memory.get())} {
  device.upload(memory.get(), &live, sizeof(live));
}

DeviceStep::DeviceStep(Device& device, const StepPlan& plan, const StepLimits& limits,
                       int32_t bucket) {
  std::vector<std::byte> host(table_bytes(limits));
  const EncodedStep encoded = encode(plan, limits, host);
  memory = device.allocate(encoded.bytes, "a test");
  device.upload(memory.get(), host.data(), encoded.bytes);
  shared_queries = reinterpret_cast<const StepTable*>(host.data())->sharers.count;
  step = {reinterpret_cast<const StepTable*>(memory.get()), limits, bucket, encoded.decode_only};
}

}  // namespace reprise
