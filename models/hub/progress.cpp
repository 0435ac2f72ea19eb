#include "models/hub/progress.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include <unistd.h>

#include "kernels/support/format.h"

namespace reprise::hub {
namespace {

constexpr const char* kEraseLine = "\r\x1B[K";
// What follows the name is under 44 characters, and a line that wraps cannot be rewritten.
constexpr size_t kMaxNameLength = 34;

}  // namespace

Progress::Progress(std::string name, std::optional<uint64_t> total)
    : name_(std::move(name)), total_(total), visible_(::isatty(STDERR_FILENO) != 0) {
  if (name_.size() > kMaxNameLength) name_.replace(0, name_.size() - kMaxNameLength + 3, "...");
}

Progress::~Progress() {
  if (visible_) std::fputs(kEraseLine, stderr);
}

void Progress::advance(uint64_t done, uint64_t received) {
  received_ += received;
  const Clock::time_point now = Clock::now();
  if (!visible_ || (now < next_update_ && done != total_)) return;
  next_update_ = now + std::chrono::milliseconds(200);
  const double seconds = std::max(std::chrono::duration<double>(now - started_).count(), 0.001);
  const std::string amount =
      total_ > 0 ? text("{}% of {}", done * 100 / *total_, mebibytes(*total_)) : mebibytes(done);
  const std::string line = text("{}{}: {}, {:.1f} MiB/s", kEraseLine, name_, amount,
                                static_cast<double>(received_) / seconds / (1 << 20));
  std::fputs(line.c_str(), stderr);
}

}  // namespace reprise::hub
