#pragma once

#include <string>
#include <string_view>

#include "models/text/template/jinja/syntax.h"

namespace reprise::jinja {

struct Program {
  /// Starts error messages.
  std::string origin;
  Body body;
};

/// Refuses, with its line, whatever is malformed or not supported.
Program parse(std::string_view source, std::string_view origin);

}  // namespace reprise::jinja
