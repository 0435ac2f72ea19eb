// A folder as the peft library saves it.

#include <cmath>
#include <regex>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/adapters/module_reader.h"
#include "runtime/program/program_generated.h"
#include "runtime/support/fault_list.h"
#include "runtime/support/json_fields.h"
#include "runtime/weights/safetensors.h"

namespace reprise {
namespace {

/// Each is refused if it is set. The others change only how an adapter is trained.
constexpr std::pair<const char*, const char*> kLoraVariants[] = {
    {"use_dora", "DoRA"},
    {"modules_to_save", "replacing whole modules"},
    {"trainable_token_indices", "training tokens"},
    {"target_parameters", "adapting parameters, such as routed experts,"},
    {"lora_bias", "a bias in B"},
    {"fan_in_fan_out", "a transposed weight"},
    {"layer_replication", "repeating layers"},
    {"alora_invocation_tokens", "activated LoRA"},
    {"use_qalora", "QA-LoRA"},
    {"use_bdlora", "block-diagonal LoRA"},
    {"arrow_config", "Arrow"},
    {"kasa_config", "KaSA"},
};

void refuse_variants(const JsonFields& config) {
  FaultList faults;
  const auto note = [&](const char* name, const std::string& reason) {
    faults.note([&] { config.refuse(name, reason); });
  };
  if (config.string("peft_type", "LORA") != "LORA") note("peft_type", "only LORA is supported");
  for (const auto& [name, variant] : kLoraVariants) {
    const OrderedJson* value = config.find(name);
    if (value != nullptr && *value != false && !value->empty())
      note(name, text("{} is not supported", variant));
  }
  if (config.string("bias", "none") != "none") note("bias", "trained biases are not supported");
  const OrderedJson* start = config.find("init_lora_weights");
  for (const char* method : {"pissa", "olora", "corda", "loftq", "lora_ga", "astra"}) {
    if (start != nullptr && start->is_string() && start->get<std::string>().starts_with(method))
      note("init_lora_weights",
           "it changes the model's own weights; have peft convert the adapter to plain LoRA");
  }
  faults.raise();
}

class LoraScales {
 public:
  explicit LoraScales(const JsonFields& config)
      : alpha_(config.number("lora_alpha", -kLargest, kLargest, 8)),
        is_rank_stabilised_(config.flag("use_rslora")) {
    constexpr size_t kLongestPattern = 512;
    const JsonFields patterns = config.object("alpha_pattern");
    for (const std::string& pattern : patterns.names()) {
      if (pattern.size() > kLongestPattern)
        patterns.refuse(pattern, text("a pattern may have {} bytes", kLongestPattern));
      try {
        patterns_.emplace_back(std::regex("(.*\\.)?(" + pattern + ")"),
                               patterns.number(pattern, -kLargest, kLargest));
      } catch (const std::regex_error&) {
        patterns.refuse(pattern, "its name is no regular expression");
      }
    }
  }

  /// `module` is its whole name in the model.
  double of(const std::string& module, int32_t rank) const {
    const auto own = std::ranges::find_if(
        patterns_, [&](const auto& entry) { return std::regex_match(module, entry.first); });
    return (own != patterns_.end() ? own->second : alpha_) /
           (is_rank_stabilised_ ? std::sqrt(rank) : rank);
  }

 private:
  static constexpr double kLargest = 1e9;

  double alpha_;
  bool is_rank_stabilised_;
  std::vector<std::pair<std::regex, double>> patterns_;
};

std::string_view without_start(std::string_view name,
                               std::initializer_list<std::string_view> starts) {
  for (const std::string_view start : starts) {
    if (name.starts_with(start)) return name.substr(start.size());
  }
  return name;
}

void seed_modules(const JsonFields& config, const LoraScales& scales, const std::string& name,
                  ModuleReader& reader) {
  const auto rank = static_cast<int32_t>(config.integer("r", 1, kMaxLoraRank, 8));
  const std::vector<std::string> targets = config.strings("target_modules");
  for (const std::string& module : reader.module_names()) {
    const auto names_it = [&](const std::string& target) {
      return target == "all-linear" || module.ends_with("." + target);
    };
    if (std::ranges::none_of(targets, names_it)) continue;
    const std::string seed = name + module;
    reader.add_seeded(module, rank, scales.of(module, rank),
                      hash_bytes(std::as_bytes(std::span(seed))));
  }
}

}  // namespace

void read_peft(const std::filesystem::path& folder, const std::string& name, ModuleReader& reader) {
  const std::filesystem::path config_path = folder / "adapter_config.json";
  const std::filesystem::path values_path = folder / "adapter_model.safetensors";
  if (!is_listed(config_path))
    fail("{} is neither a GGUF file nor a folder with an adapter_config.json", folder.string());
  const OrderedJson settings = read_settings(config_path);
  const JsonFields config(settings, config_path.string() + ": ");
  refuse_variants(config);
  const LoraScales scales(config);
  if (!is_listed(values_path)) {
    if (reader.program.root().random_weights()) return seed_modules(config, scales, name, reader);
    if (is_listed(folder / "adapter_model.bin"))
      fail("adapter_model.bin is not supported, so save the adapter as safetensors");
  }

  const MappedFile file(values_path);
  const auto listed = parse_safetensors(file.bytes(), values_path.string());
  for (const auto& [stem, factors] :
       pair_factors({listed.begin(), listed.end()}, ".lora_A.weight", ".lora_B.weight")) {
    if (stem.size() > 512) fail("a tensor's name is too long: {}", printable(stem));
    const std::string whole(without_start(stem, {"base_model.model."}));
    const std::string module(
        without_start(whole, {"model.language_model.", "language_model.model.", "model."}));
    if (module.starts_with("visual.")) {
      if (reader.program.tower() == nullptr) continue;
      fail(
          "it changes the vision tower ({}), which cannot be adapted; with ‹no_vision› it serves "
          "for text",
          printable(module));
    }
    reader.add(module, *factors.a, *factors.b,
               scales.of(whole, ModuleReader::rank_of(module, *factors.a)));
  }
}

}  // namespace reprise
