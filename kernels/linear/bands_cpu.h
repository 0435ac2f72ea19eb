#pragma once

// How a CPU shares a product among threads: a task is one band of tokens and one panel of weights.

#include <span>
#include <vector>

#include "kernels/device/cpu/cpu.h"
#include "kernels/linear/linear.h"
#include "kernels/linear/matrix_cpu.h"

namespace reprise::cpu {

/// Consecutive tokens that take the same matrix.
struct Band {
  void* weights;
  int32_t first;
  int32_t tokens;
};

/// Cuts the live rows, or each segment of them, into even bands of at most `most` tokens. All but a
/// segment's last are a multiple of `unit`, as `most` is.
inline std::vector<Band> bands_of(const LinearArgs& args, int32_t most, int32_t unit) {
  std::vector<Band> bands;
  const auto cut = [&](void* weights, int32_t first, int32_t end) {
    const int32_t each = round_up(divide_up(end - first, divide_up(end - first, most)), unit);
    for (; first < end; first += each)
      bands.push_back({weights, first, std::min(each, end - first)});
  };
  if (!args.is_grouped()) {
    cut(args.weight.data, 0, *args.rows.live);
    return bands;
  }
  for (const auto& [group, first, end] : std::span(args.segments->segments(), args.segments->count))
    cut(args.groups.data[group], first, end);
  return bands;
}

/// Calls `task(band, matrix, panel, next)` for each band and panel. `next` is the panel that the
/// same thread will take after it.
template <typename Task>
void for_each_panel(Cpu& cpu, const Matrix& shape, std::span<const Band> bands, const Task& task) {
  const int32_t panels = panels_of(shape);
  const size_t panel_bytes = matrix_bytes(shape) / panels;
  cpu.pool->run_with_next(
      static_cast<int32_t>(bands.size()) * panels, [&](int32_t index, int32_t next_index) {
        Upcoming next;
        if (next_index >= 0) {
          const auto* weights = static_cast<const std::byte*>(bands[next_index / panels].weights);
          next = {weights + next_index % panels * panel_bytes, panel_bytes};
        }
        Matrix matrix = shape;
        matrix.data = bands[index / panels].weights;
        task(bands[index / panels], matrix, index % panels, next);
      });
}

}  // namespace reprise::cpu
