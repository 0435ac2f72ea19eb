#include "models/retrieval/declaration.h"

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/support/files.h"
#include "runtime/support/json_fields.h"
#include "runtime/weights/checkpoint_tensors.h"
#include "runtime/weights/gguf_files.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOnlyLastToken = "only pooling by the last token is supported";

/// One row is the log-odds. Of two, the one with the index `yes` stands for a document that fits.
std::vector<float> read_classifier(const fs::path& checkpoint, const char* name, int64_t width,
                                   int64_t yes) {
  const CheckpointTensors tensors(checkpoint);
  const StoredTensor* found = tensors.find(name);
  const int64_t rows = found != nullptr && found->element_count() == 2 * width ? 2 : 1;
  const bool is_vector = found != nullptr && found->shape.size() == 1;
  std::vector<float> values(rows * width);
  read_floats(tensors.require(name, is_vector ? std::vector{width} : std::vector{rows, width}), 0,
              values);
  for (int64_t i = 0; rows == 2 && i < width; ++i)
    values[i] = values[yes * width + i] - values[(1 - yes) * width + i];
  values.resize(width);
  return values;
}

void read_gguf_pooling(RetrievalDeclaration& declared, const fs::path& path, int32_t width) {
  enum Pooling : uint8_t { kNone = 0, kLast = 3, kRank = 4 };
  const GgufFile file(path);
  const JsonFields fields = file.contents.fields();
  const std::string key = fields.string("general.architecture") + ".pooling_type";
  const int64_t pooling = fields.integer(key, 0, INT32_MAX, kNone);
  if (pooling != kNone && pooling != kLast && pooling != kRank) fields.refuse(key, kOnlyLastToken);
  declared.embeds = declared.normalises = pooling == kLast;
  if (pooling == kRank) declared.classifier = read_classifier(path, "cls.output.weight", width, 0);
}

void check_pooling(const JsonFields& pooling) {
  if (pooling.has("pooling_mode")) {
    if (pooling.strings("pooling_mode") != std::vector<std::string>{"lasttoken"})
      pooling.refuse("pooling_mode", kOnlyLastToken);
    return;
  }
  for (const std::string& name : pooling.names()) {
    if (name.starts_with("pooling_mode_") && name != "pooling_mode_lasttoken" && pooling.flag(name))
      pooling.refuse(name, kOnlyLastToken);
  }
  if (!pooling.flag("pooling_mode_lasttoken"))
    pooling.refuse("pooling_mode_lasttoken", kOnlyLastToken);
}

void read_modules(RetrievalDeclaration& declared, const fs::path& folder) {
  for (const OrderedJson& entry : read_settings(folder / "modules.json")) {
    const JsonFields module(entry, "modules.json: ");
    const std::string type = module.string("type");
    if (type.ends_with(".Transformer")) continue;
    if (type.ends_with(".Normalize")) {
      declared.normalises = true;
      continue;
    }
    if (!type.ends_with(".Pooling") && !type.ends_with(".LogitScore"))
      module.refuse("type", "the supported modules are Pooling, Normalize and LogitScore");
    const fs::path name = module.string("path");
    if (name.has_parent_path() || name == "..") module.refuse("path", "it must name a folder");
    const OrderedJson config = read_settings(folder / name / "config.json");
    const JsonFields fields(config, printable(name.string()) + "/config.json: ");
    if (type.ends_with(".Pooling")) {
      check_pooling(fields);
      declared.embeds = true;
    } else {
      declared.yes_and_no.emplace(fields.integer("true_token_id", 0, INT32_MAX),
                                  fields.integer("false_token_id", 0, INT32_MAX));
    }
  }
}

}  // namespace

RetrievalDeclaration::RetrievalDeclaration(const fs::path& checkpoint, int32_t hidden_width) {
  if (is_gguf(checkpoint)) {
    read_gguf_pooling(*this, checkpoint, hidden_width);
    return;
  }
  if (is_listed(checkpoint / "modules.json")) read_modules(*this, checkpoint);
  if (const char* name = "config_sentence_transformers.json"; is_listed(checkpoint / name)) {
    const OrderedJson file = read_settings(checkpoint / name);
    const JsonFields fields(file, text("{}: ", name));
    for (const std::string& prompt : fields.object("prompts").names())
      prompts[prompt] = fields.object("prompts").string(prompt, "");
    default_prompt = fields.string("default_prompt_name", "");
    if (!default_prompt.empty() && !prompts.contains(default_prompt))
      fields.refuse("default_prompt_name", "there is no such prompt");
  }
  const OrderedJson config = read_settings(checkpoint / "config.json");
  for (const std::string& name : JsonFields(config, "config.json: ").strings("architectures")) {
    if (name.ends_with("ForSequenceClassification"))
      classifier = read_classifier(checkpoint, "score.weight", hidden_width, 1);
  }
}

}  // namespace reprise
