#pragma once

#include <string_view>

namespace reprise {

// Lines go to standard error. SPDLOG_LEVEL (debug, info, warn, off) sets how many.
void log_debug(std::string_view line);
void log_info(std::string_view line);
void log_warning(std::string_view line);

}  // namespace reprise
