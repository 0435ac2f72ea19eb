#pragma once

#include <filesystem>

#include "models/builders/model_builder.h"

namespace reprise {

/// Builds the model that `folder`'s config.json or a GGUF file describes, or refuses it by name.
void build_model(const std::filesystem::path& folder, ModelBuilder& builder);

}  // namespace reprise
