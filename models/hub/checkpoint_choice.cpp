#include "models/hub/checkpoint_choice.h"

#include <set>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/hub/names.h"
#include "runtime/support/json_fields.h"
#include "runtime/support/log.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

std::set<std::string> shard_names(const fs::path& index_path) {
  constexpr size_t kMaxIndexBytes = size_t{64} << 20;
  const Json index = read_json_object(index_path, kMaxIndexBytes);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() || map->empty()) {
    fail("{} has no weight_map from tensors to files", index_path.string());
  }
  std::set<std::string> names;
  for (const Json& shard : *map) {
    const auto* name = shard.get_ptr<const std::string*>();
    if (name == nullptr || !is_plain_name(*name) || !name->ends_with(".safetensors")) {
      fail("{} names the shard {}; expected a .safetensors file beside it", index_path.string(),
           printable(shard.dump()));
    }
    names.insert(*name);
  }
  return names;
}

/// Whoever reads the config says what is wrong with it.
bool mentions_vision(const fs::path& config) {
  try {
    return read_settings(config).contains("vision_config");
  } catch (const Error&) {
    return false;
  }
}

/// The settings of sentence-transformers' modules. Whoever reads the list says what is wrong with
/// it.
std::vector<std::string> module_files(const fs::path& list) {
  std::vector<std::string> names = {"config_sentence_transformers.json"};
  try {
    for (const OrderedJson& module : read_settings(list)) {
      const std::string folder = JsonFields(module, "").string("path");
      if (is_plain_name(folder)) names.push_back(folder + "/config.json");
    }
  } catch (const Error& error) {
    log_debug(error.what());
  }
  return names;
}

}  // namespace

// Optional files come first, so that a download that was cut short never looks complete.
CheckpointChoice::CheckpointChoice(Needs needs, const fs::path& snapshot, const HasFile& obtain,
                                   const HasFile& exists) {
  if (needs.config) {
    for (const char* name : {"generation_config.json", "hf_quant_config.json"}) obtain(name);
    if (obtain("modules.json")) {
      for (const std::string& name : module_files(snapshot / "modules.json")) obtain(name);
    }
    if (!obtain(kConfig)) lacking.emplace_back(kConfig);
  }
  if (needs.vision && mentions_vision(snapshot / kConfig)) {
    for (const char* name : {"processor_config.json", "preprocessor_config.json"}) obtain(name);
  }
  if (needs.text) {
    for (const char* name : {"tokenizer_config.json", "special_tokens_map.json",
                             "chat_template.jinja", "chat_template.json"}) {
      obtain(name);
    }
    if (!obtain(kTokenizer)) lacking.emplace_back(kTokenizer);
  }
  if (!needs.weights) return;
  std::error_code ignored;
  const auto is_here = [&](const char* name) {
    return fs::is_regular_file(snapshot / name, ignored);
  };
  if (is_here(kWeights) || (!is_here(kIndex) && exists(kWeights))) {
    weights = {kWeights};
  } else if (obtain(kIndex)) {
    faults.note([&] {
      const std::set<std::string> shards = shard_names(snapshot / kIndex);
      weights.assign(shards.begin(), shards.end());
    });
  } else {
    lacking.push_back(text("{} or {}", kWeights, kIndex));
  }
}

}  // namespace reprise::hub
