#pragma once

#include <cstdint>
#include <string>

#include <fmt/core.h>

#include "kernels/support/error.h"

namespace reprise {

/// The one place where fmt's formatter is compiled, which keeps every other file quick to build.
std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <typename... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... args) {
#if FMT_VERSION >= 100000
  return format_arguments(pattern.get(), fmt::make_format_args(args...));
#else
  return format_arguments(pattern, fmt::make_format_args(args...));
#endif
}

/// Throws an Error with the formatted message.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> pattern, const Args&... args) {
  throw Error(text(pattern, args...));
}

/// Runs `check`, and puts `place` before the message of any Error.
template <typename Check>
void within(std::string_view place, const Check& check) {
  try {
    check();
  } catch (const Error& error) {
    throw Error(text("{}: {}", place, error.what()), error.code());
  }
}

/// Text from a file, cut short and without control characters, so that a message stays one line.
std::string printable(std::string_view name);

/// Replaces each option that `message` names (see Error) by what `spell` makes of its neutral name.
std::string respell_options(std::string_view message, std::string (*spell)(std::string_view name));

/// 40112 gives "40,112".
std::string grouped(int64_t value);

/// Whole mebibytes, rounded up: "1,536 MiB".
std::string mebibytes(uint64_t bytes);

}  // namespace reprise
