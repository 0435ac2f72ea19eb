#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace reprise::serve {

/// Any thread may write and read it.
class Metrics {
 public:
  using Number = std::atomic<int64_t>;

  /// `route` is one of a fixed few.
  void count_request(std::string_view route, int status);
  void time_first_token(double seconds);
  /// In the text format of Prometheus.
  std::string report(int64_t connections) const;

  Number prompt_tokens = 0;
  Number cached_tokens = 0;
  Number generated_tokens = 0;
  Number drafted_tokens = 0;
  Number accepted_tokens = 0;
  Number requests = 0;
  Number running = 0;
  Number waiting = 0;
  Number cache_device_bytes = 0;
  Number cache_ram_bytes = 0;

 private:
  static constexpr std::array kBounds = {0.005, 0.01, 0.025, 0.05, 0.1,  0.25, 0.5,
                                         1.0,   2.5,  5.0,   10.0, 30.0, 120.0};

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, int64_t> answers_;
  /// The last is for what passes every bound.
  std::array<int64_t, kBounds.size() + 1> first_tokens_{};
  double first_token_seconds_ = 0;
};

}  // namespace reprise::serve
