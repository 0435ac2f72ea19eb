#pragma once

#include <filesystem>
#include <vector>

#include "runtime/program/program.h"
#include "runtime/weights/checkpoint_tensors.h"

namespace reprise {

/// The checkpoint's tensor for each of the program's. Refuses one that is missing, or whose type
/// or shape is not what the program recorded.
std::vector<const StoredTensor*> find_recorded_tensors(const Program& program,
                                                       const CheckpointTensors& checkpoint,
                                                       const std::filesystem::path& folder);

/// Reads each of those `tensors` for which the program has a fingerprint, and refuses one that
/// differs.
void require_fingerprints(const Program& program, const std::vector<const StoredTensor*>& tensors,
                          const std::filesystem::path& folder);

}  // namespace reprise
