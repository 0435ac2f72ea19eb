#pragma once

#include <filesystem>

#include "runtime/weights/device_weights.h"

namespace reprise {

/// Loads the weights of a program of any format, from the folder or GGUF file at `path`. Format 1
/// recorded no recipes, so those of a GGUF file are worked out again from the file.
DeviceWeights load_weights(Device& device, const Program& program,
                           const std::filesystem::path& path, WeightPlacement placement = {});

}  // namespace reprise
