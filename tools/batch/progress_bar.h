#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace reprise {

/// A batch's lines, rate and time left, as one line of the terminal on standard error.
class ProgressBar {
 public:
  /// `earlier` lines were answered by another run, and do not count for the rate.
  ProgressBar(int64_t earlier, std::optional<int64_t> total) : earlier_(earlier), total_(total) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  /// It draws at most ten times a second.
  void show(int64_t lines, int64_t tokens);
  /// Makes room for other output, until it is shown again.
  void erase();

 private:
  using Clock = std::chrono::steady_clock;

  int64_t earlier_;
  std::optional<int64_t> total_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_drawing_ = start_;
  bool is_drawn_ = false;
};

}  // namespace reprise
