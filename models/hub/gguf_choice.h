#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/hub/names.h"

namespace reprise::hub {

/// Whether any of `files` is a language model, and not a drafter or a vision tower.
bool has_gguf_model(const std::vector<std::string>& files);

/// Of a repository's `files`, the GGUF file that `name.quant` stands for, or all its parts in
/// order. Refuses if there is none, or more than one. Without a quant it is the first in Q4_K_M,
/// else the first in Q8_0, else the only one.
std::vector<std::string> choose_gguf(const ModelName& name, const std::vector<std::string>& files);

/// The `mtp-*.gguf` that suits `model_file` best: in its folder or the nearest above, then in its
/// quant, then with the nearest number of bits.
std::optional<std::string> choose_mtp(const std::string& model_file,
                                      const std::vector<std::string>& files);

/// The vision tower that suits `model_file` best: in its folder or the nearest above, and then the
/// smallest that has lost nothing.
std::optional<std::string> choose_mmproj(const std::string& model_file,
                                         const std::vector<std::string>& files);

}  // namespace reprise::hub
