#pragma once

#include "kernels/device/device.h"
#include "runtime/cache/disk/folder.h"
#include "runtime/program/program.h"

namespace reprise::disk {

/// The most that the remembered hashes of weight files take in a folder.
inline constexpr uint64_t kHashesBytes = 32 << 10;

/// `checkpoint` has the weights and the tokenizer. Hashes of weights are remembered in `folder`.
Identity identity_of(const Program& program, const Device& device,
                     const std::filesystem::path& checkpoint, std::string_view chat_template,
                     const Folder& folder);

}  // namespace reprise::disk
