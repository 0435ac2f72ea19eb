#pragma once

#include <filesystem>
#include <vector>

#include "runtime/program/program.h"
#include "runtime/weights/checkpoint_tensors.h"

namespace reprise {

/// The checkpoint's tensor for each of the program's. Refuses one that is missing, or whose type,
/// shape or fingerprint is not what the program recorded.
std::vector<const StoredTensor*> find_recorded_tensors(const Program& program,
                                                       const CheckpointTensors& checkpoint,
                                                       const std::filesystem::path& folder);

}  // namespace reprise
