#pragma once

#include <cstddef>
#include <ctime>

#include "models/text/template/jinja/parser.h"

namespace reprise::jinja {

/// Is told how the output came about. Text that a macro or a `set` block builds is reported only
/// once it is printed.
class Observer {
 public:
  virtual ~Observer() = default;

  /// A statement or a loop iteration has ended, having written `output` from `begin` on.
  /// `subject` is the source of the iteration's item, if it has one.
  virtual void wrote(const Text& output, size_t begin, Source subject) = 0;
};

/// Runs a template within the limits. An error names the origin and the line.
Text render(const Program& program, const Mapping& variables, std::time_t now,
            Observer* observer = nullptr);

}  // namespace reprise::jinja
