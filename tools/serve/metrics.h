#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "tools/serve/prometheus.h"

namespace reprise {
struct Generation;
struct SessionStatistics;
}  // namespace reprise

namespace reprise::serve {

/// What other parts of the server know.
struct Gauges {
  std::string model_name;
  /// Their names, if adapters are on.
  std::optional<std::vector<std::string>> adapters;
  bool has_cache = false;
  int64_t connections = 0;
  int64_t memory_bytes = 0;
  int64_t most_memory_bytes = 0;
  int64_t memory_limit_bytes = 0;
  int64_t dropped_log_lines = 0;
};

/// The server's own counts. Any thread may write and read them.
class Metrics {
 public:
  /// `route` is one of a fixed few.
  void count_request(std::string_view route, int status);
  /// `seconds` count from the arrival of its request.
  void note_answer(const Generation& answer, double seconds);
  /// These counts and the session's, for Prometheus: under our names, and under vLLM's.
  std::string report(const SessionStatistics& session, const Gauges& gauges) const;

  /// Requests that run or wait.
  std::atomic<int64_t> requests = 0;
  // The first two count from when a sequence joins the queue.
  Histogram queue_seconds{kWaitBounds};
  Histogram first_token_seconds{kWaitBounds};
  Histogram token_gap_seconds{kGapBounds};

 private:
  static constexpr std::array kWaitBounds = {0.005, 0.01, 0.025, 0.05, 0.1,  0.25, 0.5,
                                             1.0,   2.5,  5.0,   10.0, 30.0, 120.0};
  static constexpr std::array kGapBounds = {0.002, 0.004, 0.006, 0.01, 0.015, 0.025, 0.05,
                                            0.075, 0.1,   0.2,   0.5,  1.0,   5.0};
  static constexpr std::array kLengthBounds = {1.0, 10.0, 50.0, 100.0, 200.0, 500.0, 1e3,
                                               2e3, 5e3,  1e4,  2e4,   5e4,   1e5,   2e5};

  std::string under_our_names(const SessionStatistics& session, const Gauges& gauges) const;
  std::string under_vllms_names(const SessionStatistics& session, const Gauges& gauges) const;

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, int64_t> answers_;
  std::atomic<int64_t> stopped_answers_ = 0;
  std::atomic<int64_t> cut_answers_ = 0;
  Histogram request_seconds_{kWaitBounds};
  Histogram prefill_seconds_{kWaitBounds};
  Histogram decode_seconds_{kWaitBounds};
  Histogram prompt_lengths_{kLengthBounds};
  Histogram answer_lengths_{kLengthBounds};
};

}  // namespace reprise::serve
