#pragma once

#include <span>
#include <string>
#include <string_view>

namespace reprise {

/// What stands at the top of a command's help, under its summary.
std::string_view examples_of(std::string_view command);

/// The complaint about a word that is none of `commands`, with the one that was probably meant.
std::string unknown_command(std::string_view word, std::span<const std::string> commands);

}  // namespace reprise
