#pragma once

#include "models/text/template/jinja/arguments.h"

namespace reprise::jinja {

/// Python's `pattern % operands`, with the conversions s, r, d, i, x, f, e and g.
Text format_percent(const Text& pattern, const Value& operands);
/// Python's `pattern.format(...)`, with positions, names, `!r` and simple specifications.
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace reprise::jinja
