#pragma once

#include "models/gguf/architecture.h"
#include "models/gguf/faults.h"
#include "runtime/weights/gguf.h"

namespace reprise {

/// Adds a fault for each key that may change the arithmetic and is not honoured. That is any key
/// of the architecture which is not known to be read or to be harmless.
void check_keys(const Gguf& file, const GgufTraits& traits, GgufFaults& faults);

}  // namespace reprise
