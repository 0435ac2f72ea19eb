#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/program/program.h"

namespace reprise {

inline constexpr size_t kLongestAdapterName = 256;

/// An adapter that is ready for an AdapterPool.
struct AssembledAdapter {
  std::vector<std::byte> bytes;
  /// Their SHA-256. Neither the name nor the path is in it.
  std::string digest;
};

/// Reads a PEFT folder or a GGUF file, and refuses what is not plain LoRA on this program's layers.
/// With random weights a folder needs only its config, and `name` seeds the values.
AssembledAdapter read_adapter(const std::string& name, const std::filesystem::path& path,
                              const Program& program);

}  // namespace reprise
