#pragma once

#include <string>

#include "runtime/executor/executor.h"

namespace reprise::shared {

/// A hash of what this process computes from a fixed input. One build on one kind of device can
/// still give other bits under another compiler, driver or toolkit. The executor must be idle.
std::string arithmetic_fingerprint(Executor& executor);

}  // namespace reprise::shared
