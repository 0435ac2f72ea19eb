#include "runtime/support/log.h"

#include <cstdlib>
#include <memory>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace reprise {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger created("reprise", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    created.set_pattern("%n: %v");
    if (const char* level = std::getenv("SPDLOG_LEVEL")) {
      created.set_level(spdlog::level::from_str(level));
    }
    return created;
  }();
  return instance;
}

}  // namespace

void log_debug(std::string_view line) { logger().debug(line); }
void log_info(std::string_view line) { logger().info(line); }
void log_warning(std::string_view line) { logger().warn("warning: {}", line); }

}  // namespace reprise
