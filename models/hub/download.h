#pragma once

#include <filesystem>

#include "models/hub/remote.h"

namespace reprise::hub {

/// Brings `file` to the path `blob`, which appears only once its size and checksum are right.
/// Until then the bytes are in `blob`.incomplete, where a later call resumes. The caller holds the
/// blob's lock.
void download(Remote& remote, const RemoteFile& file, const std::filesystem::path& blob);

}  // namespace reprise::hub
