#include "models/builders/architectures.h"

#include <nlohmann/json.hpp>

#include "models/builders/decoder.h"
#include "models/gguf/checkpoint.h"
#include "models/quantised/methods.h"
#include "runtime/support/files.h"
#include "runtime/weights/gguf_files.h"

namespace reprise {
namespace {

struct Architecture {
  std::string_view model_type;
  void (*build)(const Config&, ModelBuilder&);
};

constexpr Architecture kArchitectures[] = {
    {"granitemoe", build_granitemoe},
    {"llama", build_llama},
    {"qwen2", build_qwen2},
    {"qwen3", build_qwen3},
    {"qwen3_moe", build_qwen3_moe},
    {"qwen3_next", build_qwen3_next},
    {"qwen3_5", build_qwen3_5},
    {"qwen3_5_text", build_qwen3_5},
    {"qwen3_5_moe", build_qwen3_5_moe},
    {"qwen3_5_moe_text", build_qwen3_5_moe},
    {"qwen4_exp", build_qwen4},
    {"qwen4_exp_text", build_qwen4},
    {"qwen4_moe", build_qwen4},
    {"qwen4_moe_text", build_qwen4},
};

OrderedJson read_config(const std::filesystem::path& path) {
  if (!is_gguf(path)) return read_settings(path);
  const GgufFiles files(path);
  return gguf_config(files.first.contents, files.tensors);
}

ModelBuilder::EncodingsByName random_encodings_of(const JsonFields& config) {
  ModelBuilder::EncodingsByName encodings;
  if (!config.has("random_encodings")) return encodings;
  const JsonFields by_name = config.object("random_encodings");
  for (const std::string& name : by_name.names()) {
    const std::optional<WeightEncoding> encoding = weight_encoding_named(by_name.string(name));
    if (!encoding) by_name.refuse(name, "that is no encoding of weights");
    encodings.emplace_back(name, *encoding);
  }
  return encodings;
}

const Architecture& architecture_of(const JsonFields& config) {
  const std::string model_type = config.string("model_type");
  std::string supported;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.model_type == model_type) return architecture;
    supported += (supported.empty() ? "" : ", ") + std::string(architecture.model_type);
  }
  config.refuse("model_type", "the supported types are " + supported);
}

}  // namespace

void build_model(const std::filesystem::path& folder, ModelBuilder& builder) {
  const std::filesystem::path path = is_gguf(folder) ? folder : folder / "config.json";
  const OrderedJson file = read_config(path);
  const JsonFields top(file, path.string() + ": ");
  FaultList faults;
  const Config config{top.has("text_config") ? top.object("text_config") : top, top, faults};
  if (path != folder) builder.schemes = schemes_of(folder, top, faults);
  builder.may_lack_head =
      builder.has_checkpoint() && ((path != folder && is_listed(folder / "modules.json")) ||
                                   builder.stored("score.weight") != nullptr);
  if (!builder.has_checkpoint())
    faults.note([&] { builder.random_encodings = random_encodings_of(top); });
  faults.note([&] { architecture_of(top).build(config, builder); });
  faults.raise();
}

}  // namespace reprise
