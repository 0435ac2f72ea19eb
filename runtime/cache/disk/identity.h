#pragma once

#include "kernels/device/device.h"
#include "runtime/cache/disk/entry.h"
#include "runtime/cache/disk/folder.h"
#include "runtime/cache/model_sources.h"
#include "runtime/program/program.h"

namespace reprise::disk {

/// The most that the remembered hashes of weight files take in a folder.
inline constexpr uint64_t kHashesBytes = 32 << 10;

/// Hashes of weights are remembered in `folder`, unless it is null. Refuses files that have changed
/// since the model was loaded, whose hashes would not be those of what runs.
Identity identity_of(const Program& program, const Device& device, const ModelSources& sources,
                     const Folder* folder);

/// The identity that the first release gave the same model, so that its entries still hit. It is
/// empty for a program that the first release could not have run.
Identity released_identity_of(const Program& program, const Identity& identity);

}  // namespace reprise::disk
