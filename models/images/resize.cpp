#include "models/images/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "kernels/device/cpu/thread_pool.h"
#include "runtime/support/work_meter.h"

namespace reprise {
namespace {

/// Of a weight's fraction. Its product with a level fits 32 bits.
constexpr int32_t kWeightBits = 22;
constexpr int32_t kHalfLevel = 1 << (kWeightBits - 1);

/// Keys' cubic, with a = −1/2.
double cubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

/// The old samples that make one new sample.
struct Taps {
  /// Of sample `index` of `to`, where there were `from`.
  Taps(int32_t index, int32_t from, int32_t to) {
    const double step = static_cast<double>(from) / to;
    const double stretch = std::max(step, 1.0);
    const double centre = (index + 0.5) * step;
    first = std::max(static_cast<int32_t>(std::floor(centre - 2 * stretch + 0.5)), 0);
    const int32_t end =
        std::min(static_cast<int32_t>(std::floor(centre + 2 * stretch + 0.5)), from);
    std::vector<double> shares;
    for (int32_t at = first; at < end; ++at) shares.push_back(cubic((at - centre + 0.5) / stretch));
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    for (const double share : shares)
      weights.push_back(static_cast<int32_t>(std::lround(share / total * (1 << kWeightBits))));
  }

  int32_t first = 0;
  std::vector<int32_t> weights;
};

uint8_t level_of(int32_t sum) {
  return static_cast<uint8_t>(std::clamp(sum >> kWeightBits, 0, 255));
}

Bitmap with_width(const Bitmap& from, int32_t width) {
  Bitmap to{{width, from.size.height}};
  to.levels.resize(3 * to.size.pixels());
  std::vector<Taps> columns;
  columns.reserve(width);
  for (int32_t x = 0; x < width; ++x) columns.emplace_back(x, from.size.width, width);
  uint8_t* next = to.levels.data();
  for (int64_t y = 0; y < to.size.height; ++y) {
    WorkMeter::step(width / 16);
    for (const Taps& taps : columns) {
      const uint8_t* old = &from.levels[3 * (y * from.size.width + taps.first)];
      int32_t sums[] = {kHalfLevel, kHalfLevel, kHalfLevel};
      for (const int32_t weight : taps.weights) {
        for (int32_t& sum : sums) sum += weight * *old++;
      }
      for (const int32_t sum : sums) *next++ = level_of(sum);
    }
  }
  return to;
}

/// Weighs the lines from `old` on into `line`, which is as long as `sums`.
REPRISE_EACH_WIDTH void blend_lines(const uint8_t* old, const Taps& taps, std::span<int32_t> sums,
                                    uint8_t* line) {
  std::ranges::fill(sums, kHalfLevel);
  for (const int32_t weight : taps.weights) {
    for (int32_t& sum : sums) sum += weight * *old++;
  }
  for (const int32_t sum : sums) *line++ = level_of(sum);
}

Bitmap with_height(const Bitmap& from, int32_t height) {
  Bitmap to{{from.size.width, height}};
  to.levels.resize(3 * to.size.pixels());
  const size_t line = size_t{3} * from.size.width;
  std::vector<int32_t> sums(line);
  for (int32_t y = 0; y < height; ++y) {
    WorkMeter::step(line / 128);
    const Taps taps(y, from.size.height, height);
    blend_lines(&from.levels[taps.first * line], taps, sums, &to.levels[y * line]);
  }
  return to;
}

}  // namespace

ImageSize size_for_tower(ImageSize size, const TowerShape& tower) {
  const double unit = tower.token_side;
  const auto with_sides = [&](const auto& tokens_in) {
    return ImageSize{static_cast<int32_t>(tokens_in(size.width) * unit),
                     static_cast<int32_t>(tokens_in(size.height) * unit)};
  };
  const auto pixels = static_cast<double>(size.pixels());
  // Ties go to the even number, as in Python.
  const ImageSize nearest = with_sides([&](double side) { return std::nearbyint(side / unit); });
  if (nearest.pixels() > tower.most_pixels) {
    const double shrink = std::sqrt(pixels / tower.most_pixels);
    return with_sides([&](double side) { return std::max(std::floor(side / shrink / unit), 1.0); });
  }
  if (nearest.pixels() >= tower.least_pixels) return nearest;
  const double growth = std::sqrt(tower.least_pixels / pixels);
  return with_sides([&](double side) { return std::ceil(side * growth / unit); });
}

Bitmap resized(Bitmap bitmap, ImageSize size) {
  if (size.width != bitmap.size.width) bitmap = with_width(bitmap, size.width);
  if (size.height != bitmap.size.height) bitmap = with_height(bitmap, size.height);
  return bitmap;
}

}  // namespace reprise
