#pragma once

#include <string>
#include <vector>

#include "models/hub/names.h"

namespace reprise::hub {

/// Of a repository's `files`, the GGUF file that `name.quant` stands for, or all its parts in
/// order. Refuses if there is none, or more than one.
std::vector<std::string> choose_gguf(const ModelName& name, const std::vector<std::string>& files);

}  // namespace reprise::hub
