#pragma once

// Files of this folder that the build puts into the program.

#include <span>
#include <string_view>

namespace reprise::simulate {

struct EmbeddedFile {
  /// Without its folder and its ending.
  std::string_view name;
  std::string_view contents;
};

std::span<const EmbeddedFile> shipped_profiles();
std::string_view page_template();

}  // namespace reprise::simulate
