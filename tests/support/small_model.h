#pragma once

#include "runtime/program/program.h"

namespace reprise {

inline constexpr int32_t kSmallVocabulary = 203;

/// One Gated DeltaNet layer and one attention layer, with random weights.
Program compile_small_model();

}  // namespace reprise
