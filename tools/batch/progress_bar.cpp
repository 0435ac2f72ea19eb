#include "tools/batch/progress_bar.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "kernels/support/format.h"

namespace reprise {

void ProgressBar::show(int64_t lines, int64_t tokens) {
  constexpr int64_t kCells = 16;
  const Clock::time_point now = Clock::now();
  if (now < next_drawing_) return;
  next_drawing_ = now + std::chrono::milliseconds(100);
  const double seconds = std::max(std::chrono::duration<double>(now - start_).count(), 1e-3);
  const double rate = static_cast<double>(lines - earlier_) / seconds;
  std::string line = grouped(lines);
  if (total_) {
    const int64_t full = std::min(kCells, kCells * lines / std::max<int64_t>(*total_, 1));
    line = text("[{:#<{}}{:.<{}}] {}/{}", "", full, "", kCells - full, line, grouped(*total_));
  }
  line += text(", {:.1f} lines/s, {} tokens/s", rate,
               grouped(std::llround(static_cast<double>(tokens) / seconds)));
  if (total_ && rate > 0) {
    const int64_t left = std::llround(static_cast<double>(std::max(*total_, lines) - lines) / rate);
    line += text(", {}:{:02}:{:02} left", left / 3600, left / 60 % 60, left % 60);
  }
  // Wrapping is off meanwhile, or a narrow terminal would scroll.
  std::fputs(text("\r\033[?7l{}\033[K\033[?7h", line).c_str(), stderr);
  is_drawn_ = true;
}

void ProgressBar::erase() {
  if (std::exchange(is_drawn_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace reprise
