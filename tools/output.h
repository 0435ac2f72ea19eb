#pragma once

#include <string_view>

namespace reprise {

/// Writes to standard output at once. Throws if it cannot, so that no result is lost silently.
void print(std::string_view result);

/// One line on standard error, whatever the log level.
void print_error(std::string_view message) noexcept;

}  // namespace reprise
