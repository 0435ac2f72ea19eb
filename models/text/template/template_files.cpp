#include "models/text/template/template_files.h"

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/text/template/jinja/limits.h"
#include "models/text/template/jinja/unicode.h"
#include "runtime/support/files.h"
#include "runtime/weights/gguf_files.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxConfigBytes = size_t{64} << 20;

Json read_optional_object(const fs::path& path) {
  return is_listed(path) ? read_json_object(path, kMaxConfigBytes) : Json::object();
}

// A token is a string, or an AddedToken object with its "content". Null takes one away.
void add_token(const std::string& name, const Json& value, TokenVariables& tokens) {
  const Json& content = value.contains("content") ? value["content"] : value;
  if (content.is_string()) tokens[name] = content.get<std::string>();
  if (content.is_null()) tokens.erase(name);
}

void add_tokens(const Json& config, TokenVariables& tokens) {
  for (const auto& [name, value] : config.get_ref<const Json::object_t&>()) {
    if (name.ends_with("_token")) add_token(name, value, tokens);
  }
  if (const auto extra = config.find("extra_special_tokens");
      extra != config.end() && extra->is_object()) {
    for (const auto& [name, value] : extra->get_ref<const Json::object_t&>()) {
      add_token(name, value, tokens);
    }
  }
}

TemplateSources sources_in_json(const fs::path& path) {
  const std::string origin = path.filename().string();
  const Json field = read_optional_object(path).value("chat_template", Json());
  if (field.is_null()) return {};
  if (field.is_string()) return {{"default", {field.get<std::string>(), origin}}};
  TemplateSources sources;
  for (auto entry = field.begin(); entry != field.end(); ++entry) {
    const bool named = entry->contains("name") && entry->contains("template");
    const Json name = field.is_object() ? Json(entry.key()) : named ? entry->at("name") : Json();
    const Json& source = named ? entry->at("template") : *entry;
    if (!name.is_string() || !source.is_string()) {
      fail("{}: chat_template must be a string, or a list of objects with a name and a template",
           path.string());
    }
    sources[name.get<std::string>()] = {source.get<std::string>(), origin};
  }
  return sources;
}

TokenVariables tokens_in_gguf(const Gguf& file) {
  const std::vector<std::string_view> spellings = file.strings("tokenizer.ggml.tokens");
  TokenVariables tokens;
  for (const auto& [role, name] :
       {std::pair{"bos", "bos_token"}, std::pair{"eos", "eos_token"},
        std::pair{"unknown", "unk_token"}, std::pair{"padding", "pad_token"}}) {
    const std::string key = text("tokenizer.ggml.{}_token_id", role);
    if (spellings.empty() || !file.fields().has(key)) continue;
    tokens[name] = spellings[file.fields().integer(key, 0, std::ssize(spellings) - 1)];
    if (jinja::find_invalid_utf8(tokens[name]) != std::string_view::npos)
      file.fields().refuse(key, "that token is not UTF-8");
  }
  return tokens;
}

TemplateSources sources_in_gguf(const Gguf& file) {
  TemplateSources sources;
  for (const auto& [name, key] : {std::pair{"default", "tokenizer.chat_template"},
                                  std::pair{"tool_use", "tokenizer.chat_template.tool_use"}}) {
    if (file.fields().has(key)) sources[name] = {file.fields().string(key), key};
  }
  return sources;
}

}  // namespace

TokenVariables read_special_tokens(const fs::path& folder) {
  if (is_gguf(folder)) return tokens_in_gguf(GgufFile(folder).contents);
  const Json config = read_optional_object(folder / "tokenizer_config.json");
  TokenVariables tokens;
  add_tokens(config, tokens);
  // As in transformers, the older file counts only beside a config of the older kind.
  if (!config.contains("added_tokens_decoder")) {
    add_tokens(read_optional_object(folder / "special_tokens_map.json"), tokens);
  }
  return tokens;
}

TemplateSources read_template_sources(const fs::path& folder) {
  if (is_gguf(folder)) return sources_in_gguf(GgufFile(folder).contents);
  TemplateSources sources;
  for (const auto& [name, file] :
       {std::pair{"default", "chat_template.jinja"},
        std::pair{"default", "additional_chat_templates/default.jinja"},
        std::pair{"tool_use", "additional_chat_templates/tool_use.jinja"}}) {
    if (is_listed(folder / file)) sources[name] = {read_template_file(folder / file).source, file};
  }
  if (sources.empty()) sources = sources_in_json(folder / "tokenizer_config.json");
  if (sources.empty()) sources = sources_in_json(folder / "chat_template.json");
  return sources;
}

TemplateSource read_template_file(const fs::path& path) {
  return {read_text_file(path, jinja::kMaxSourceBytes), path.string()};
}

}  // namespace reprise
