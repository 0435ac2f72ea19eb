#include "runtime/support/trace.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "kernels/support/format.h"

namespace reprise {
namespace {

// Each event is one call of stdio, which locks the stream.
std::FILE* stream = nullptr;
bool with_kernels = false;
TraceClock::time_point origin;

double microseconds(TraceClock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

}  // namespace

TraceFile::TraceFile(const std::filesystem::path& path, bool kernels) {
  stream = std::fopen(path.c_str(), "we");
  if (stream == nullptr) fail("cannot write {}: {}", path.string(), std::strerror(errno));
  with_kernels = kernels;
  origin = TraceClock::now();
  std::fputs(R"([{"ph":"M","pid":1,"name":"process_name","args":{"name":"reprise"}},
{"ph":"M","pid":1,"tid":1,"name":"thread_name","args":{"name":"host"}},
{"ph":"M","pid":1,"tid":2,"name":"thread_name","args":{"name":"device"}})",
             stream);
}

TraceFile::~TraceFile() {
  std::fputs("]\n", stream);
  std::fclose(stream);
  stream = nullptr;
}

void flush_trace() {
  if (std::fflush(stream) != 0 || std::ferror(stream) != 0) {
    fail("cannot write the trace: {}", std::strerror(errno));
  }
}

bool is_tracing() { return stream != nullptr; }
bool is_tracing_kernels() { return is_tracing() && with_kernels; }

void trace(Track track, std::string_view name, std::string_view detail,
           TraceClock::time_point start, TraceClock::time_point end) {
  std::fprintf(
      stream,
      ",\n"
      R"({"ph":"X","pid":1,"tid":%d,"name":"%.*s","ts":%.3f,"dur":%.3f,"args":{"detail":"%.*s"}})",
      static_cast<int>(track) + 1, static_cast<int>(name.size()), name.data(),
      microseconds(start - origin), microseconds(end - start), static_cast<int>(detail.size()),
      detail.data());
}

}  // namespace reprise
