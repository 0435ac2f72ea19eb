#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "models/text/template/chat_template.h"

namespace reprise {

struct TemplateSource {
  std::string source;
  /// The file's name, to start error messages.
  std::string origin;
};

/// By name. transformers picks "tool_use" for a request with tools, and otherwise "default".
using TemplateSources = std::map<std::string, TemplateSource>;

// Either `folder` may be a GGUF file.
TokenVariables read_special_tokens(const std::filesystem::path& folder);
/// Empty if the checkpoint has no template.
TemplateSources read_template_sources(const std::filesystem::path& folder);
TemplateSource read_template_file(const std::filesystem::path& path);

}  // namespace reprise
