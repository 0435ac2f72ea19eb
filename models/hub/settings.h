#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace reprise::hub {

/// What the environment says, read as huggingface_hub reads it.
struct Settings {
  static Settings from_environment();

  std::filesystem::path cache;
  /// Without a trailing slash.
  std::string endpoint;
  /// Empty if there is none.
  std::string token;
  /// Empty for the system's certificates.
  std::string certificates;
  bool offline = false;
  std::chrono::seconds lookup_timeout{};
  /// How long a download may stand still.
  std::chrono::seconds stall_timeout{};
};

}  // namespace reprise::hub
