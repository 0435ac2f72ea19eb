#pragma once

// A timeline of the process in Chrome's trace format, which Perfetto opens. Like the log it is
// ambient, and costs a branch while it is off.

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>

namespace reprise {

using TraceClock = std::chrono::steady_clock;

enum class Track : uint8_t { kHost, kDevice };

/// Records while it lives. There is at most one.
class TraceFile {
 public:
  /// With `kernels`, steps launch their operations one by one, and each gets a span.
  TraceFile(const std::filesystem::path& path, bool kernels);
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile();
};

/// Throws if any of the trace could not be written.
void flush_trace();

bool is_tracing();
bool is_tracing_kernels();

/// `name` and `detail` are the program's own words, with nothing in them to escape.
void trace(Track track, std::string_view name, std::string_view detail,
           TraceClock::time_point start, TraceClock::time_point end);

/// The host's time in a scope.
class TraceSpan {
 public:
  explicit TraceSpan(std::string_view name) : name_(name) {}
  TraceSpan(const TraceSpan&) = delete;
  TraceSpan& operator=(const TraceSpan&) = delete;
  ~TraceSpan() {
    if (is_tracing()) trace(Track::kHost, name_, "", start_, TraceClock::now());
  }

 private:
  std::string_view name_;
  TraceClock::time_point start_ = TraceClock::now();
};

}  // namespace reprise
