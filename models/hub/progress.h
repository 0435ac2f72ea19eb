#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace reprise::hub {

/// One line on standard error, if that is a terminal. It is rewritten in place and erased at the
/// end.
class Progress {
 public:
  Progress(std::string name, std::optional<uint64_t> total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// The file now has `done` bytes, of which `received` have just come.
  void advance(uint64_t done, uint64_t received);

 private:
  using Clock = std::chrono::steady_clock;

  std::string name_;
  std::optional<uint64_t> total_;
  bool visible_;
  uint64_t received_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point next_update_ = started_;
};

}  // namespace reprise::hub
