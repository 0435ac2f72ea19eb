#include "models/loading/option_table.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "kernels/codecs/weight_encoding.h"
#include "kernels/support/format.h"

namespace reprise {
namespace {

using Flag = EngineOption::Flag;
using Integer = EngineOption::Integer;
using Text = EngineOption::Text;

/// Returns whether all of `digits` is such a number.
template <typename Number>
bool parse_number(std::string_view digits, Number& number) {
  const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), number);
  return error == std::errc() && stop == digits.end();
}

void add_device_options(std::vector<EngineOption>& table) {
  table.insert(
      table.end(),
      {{"device", "Where to run (default: a GPU if one works)",
        Text{[](auto& to, auto& name) { to.device.kind = device_kind_named(name); },
             {"auto", "cpu", "cuda"}}},
       {"device_memory_mib", "Caps all memory on the device (default: what is free)",
        Integer{1, INT32_MAX, [](auto& to, auto mib) { to.device.memory_limit = mib << 20; }}},
       {"kernels", "Which forms of the kernels to use",
        Text{[](auto& to, auto& name) { to.device.kernels = name; },
             {"auto", "portable", "avx2", "avx2-plain", "avx2-vnni", "avx512", "avx512-dot",
              "avx512-fma"}}},
       {"activations", "What products with quantised weights take as input (default: bf16)",
        Text{[](auto& to, auto& name) { to.device.activations = name; },
             {"bf16", "fp8", "int8", "auto"}}},
       {"threads", "CPU threads (default: one for each core)",
        Integer{1, 1024, [](auto& to, auto count) { to.device.threads = count; }}},
       {"context", "The longest sequence (default: what fits)",
        Integer{1, INT32_MAX, [](auto& to, auto tokens) { to.context = tokens; }}},
       {"parallel", "Sequences that run at once (default: 1)",
        Integer{1, kMaxRuns, [](auto& to, auto count) { to.parallel = count; }}},
       {"step_rows", "The most tokens in one pass over the weights",
        Integer{1, kMaxStepRows, [](auto& to, auto rows) { to.step_rows = rows; }}},
       {"max_step_ms", "The longest step while a sequence decodes (default: 60; 500 on a CPU)",
        Integer{1, INT32_MAX, [](auto& to, auto time) { to.max_step_ms = time; }}}});
}

void set_drafter(EngineOptions& options, const std::string& name) {
  options.drafter = name == "mtp"      ? DrafterKind::kMtp
                    : name == "lookup" ? DrafterKind::kLookup
                                       : DrafterKind::kAuto;
}

void set_expert_cache(EngineOptions& options, const std::string& value) {
  options.expert_cache.reset();
  if (value == "auto") return;
  uint32_t count = 0;
  if (!parse_number(value, count))
    fail("'{}' is neither auto nor a number of experts", printable(value));
  options.expert_cache = count;
}

void set_ngram_table(EngineOptions& options, const std::string& place) {
  options.reads_ngram_table_in = place == "auto" ? std::nullopt : std::optional(place == "memory");
}

void add_model_options(std::vector<EngineOption>& table) {
  table.insert(
      table.end(),
      {{"random_weights", "Seeded weights, from config.json alone",
        Flag{[](auto& to, bool is_given) { to.random_weights = is_given; }}},
       {"chat_template", "A Jinja file to use as the template",
        Text{[](auto& to, auto& path) { to.chat_template = path; }}},
       {"kv",
        "How keys and values are stored: bf16 (default), fp16, k16v8, int8, int8-rot, k8v4 or q4_0",
        Text{[](auto& to, auto& name) { to.kv = kv_format_named(name); }}},
       {"kv_resident", "A sequence's positions on the GPU; the others stream from host memory",
        Integer{kPageRows, INT32_MAX, [](auto& to, auto tokens) { to.kv_resident = tokens; }}},
       {"expert_cache",
        "The most experts on the device, over all layers (default: auto, as many as fit)",
        Text{set_expert_cache}},
       {"ngram_table", "Where a model's n-gram table lies (default: in memory, if there is room)",
        Text{set_ngram_table, {"auto", "memory", "disk"}}},
       {"weights",
        "Load the matrices as bf16, fp8, q8_0 or q4_0; random ones may have any encoding",
        Text{[](auto& to, auto& name) { to.weights = name; },
             {kWeightEncodingNames.begin(), kWeightEncodingNames.end()}}},
       {"spec", "Verify up to this many tokens in a step; 0 is off",
        Integer{0, kMaxSpec, [](auto& to, auto tokens) { to.spec = tokens; }}},
       {"drafter", "What drafts them (default: whichever promises more)",
        Text{set_drafter, {"auto", "mtp", "lookup"}}, "spec"}});
}

void add_lora_module(EngineOptions& options, const std::string& value) {
  const size_t sign = value.find('=');
  if (sign == 0 || sign == std::string::npos || sign + 1 == value.size())
    fail("'{}' is not NAME=PATH", printable(value));
  options.lora_modules.emplace_back(value.substr(0, sign), value.substr(sign + 1));
}

void add_scaled_control_vector(EngineOptions& options, const std::string& value) {
  const size_t colon = value.rfind(':');
  float scale = 0;
  if (colon == std::string::npos || !parse_number(value.substr(colon + 1), scale) ||
      !std::isfinite(scale))
    fail("'{}' is not FILE:SCALE", printable(value));
  options.control_vectors.files.push_back({value.substr(0, colon), scale});
}

void set_control_layers(EngineOptions& options, const std::string& value) {
  const size_t dash = value.find('-');
  int32_t first = 0;
  int32_t last = 0;
  if (dash == std::string::npos || !parse_number(value.substr(0, dash), first) ||
      !parse_number(value.substr(dash + 1), last) || last < first)
    fail("'{}' is not FIRST-LAST, as in 10-20", printable(value));
  options.control_vectors.first_layer = first;
  options.control_vectors.last_layer = last;
}

void add_image_options(std::vector<EngineOption>& table) {
  table.insert(
      table.end(),
      {{"no_vision", "Leave the vision tower out, and read text only",
        Flag{[](auto& to, bool is_given) { to.no_vision = is_given; }}},
       {"mmproj", "A GGUF file with the vision tower (default: the model's own, or one beside it)",
        Text{[](auto& to, auto& path) { to.mmproj = path; }}},
       {"image_max_tokens", "Shrink images to this many tokens (default: as the checkpoint says)",
        Integer{64, 1 << 14, [](auto& to, auto tokens) { to.image_max_tokens = tokens; }}}});
}

void add_adapter_options(std::vector<EngineOption>& table) {
  table.insert(
      table.end(),
      {{"lora_modules", "Adapters as NAME=PATH, which a request's model chooses",
        Text{.set = add_lora_module, .is_list = true}},
       {"lora_dir", "A folder from which a server may load more adapters",
        Text{[](auto& to, auto& path) { to.lora_dir = path; }}},
       {"lora_memory_mib", "Device memory for those (default: 1024)",
        Integer{1, INT32_MAX, [](auto& to, auto mib) { to.lora_bytes = mib << 20; }}, "lora_dir"},
       {"control_vector", "GGUF files of directions to add to the residual stream",
        Text{.set = [](auto& to, auto& path) { to.control_vectors.files.push_back({path}); },
             .is_list = true}},
       {"control_vector_scaled", "The same, as FILE:SCALE",
        Text{.set = add_scaled_control_vector, .is_list = true}},
       {"control_vector_layers", "The layers that they follow, as FIRST-LAST (default: all)",
        Text{set_control_layers}}});
}

void add_cache_options(std::vector<EngineOption>& table) {
  table.insert(
      table.end(),
      {{"no_cache", "Prefill every prompt cold",
        Flag{[](auto& to, bool is_given) { to.cache.is_on = !is_given; }}},
       {"cache_device_mib", "The cache's budget on the device",
        Integer{0, INT32_MAX, [](auto& to, auto mib) { to.cache.device_bytes = mib << 20; }}},
       {"cache_ram_mib", "The cache's budget in pinned host memory",
        Integer{0, INT32_MAX, [](auto& to, auto mib) { to.cache.ram_bytes = mib << 20; }}},
       {"cache_dir", "A folder in which the cache outlives memory and restarts",
        Text{[](auto& to, auto& path) { to.cache.folder = path; }}},
       {"cache_disk_mib", "The most that the cache folder holds (default: 32768)",
        Integer{1, INT32_MAX, [](auto& to, auto mib) { to.cache.disk_bytes = mib << 20; }}},
       {"cache_disk_entries", "The most entries in the cache folder (default: 100000)",
        Integer{1, INT32_MAX, [](auto& to, auto count) { to.cache.disk_entries = count; }}},
       {"cache_remote",
        "s3://BUCKET/PREFIX: a tier that replicas share, reached by the AWS_* variables",
        Text{[](auto& to, auto& address) { to.cache.remote = address; }}},
       {"cache_remote_timeout_ms", "The longest wait for one of its answers (default: 2000)",
        Integer{1, 600'000, [](auto& to, auto ms) { to.cache.remote_timeout_ms = ms; }},
        "cache_remote"},
       {"cache_restore", "With auto, a prompt is prefilled again where that beats restoring it",
        Text{[](auto& to, auto& when) { to.cache.always_restores = when == "always"; },
             {"auto", "always"}}},
       {"prompt_cache_state_every", "Tokens between checkpoints (default: 256)",
        Integer{0, INT32_MAX, [](auto& to, auto tokens) { to.cache.ladder.every = tokens; }}},
       {"prompt_cache_dense_tail", "Last tokens with a checkpoint every 64 (default: 512)",
        Integer{0, INT32_MAX, [](auto& to, auto tokens) { to.cache.ladder.tail = tokens; }}},
       {"cache_suffix_reuse", "The shortest match to mount from another conversation",
        Integer{0, INT32_MAX, [](auto& to, auto tokens) { to.cache.shortest_match = tokens; }}}});
}

void add_trace_options(std::vector<EngineOption>& table) {
  table.insert(table.end(),
               {{"trace", "Write a timeline for Perfetto",
                 Text{[](auto& to, auto& path) { to.trace = path; }}},
                {"trace_kernels", "Launch and trace each kernel alone",
                 Flag{[](auto& to, bool is_given) { to.trace_kernels = is_given; }}, "trace"}});
}

[[noreturn]] void refuse(const EngineOption& option, const std::string& value,
                         std::string_view rule) {
  fail("‹{}› is '{}'; it must be {}", option.name, printable(value), rule);
}

std::string any_of(std::span<const std::string> choices) {
  std::string list = choices.front();
  for (size_t i = 1; i < choices.size(); ++i)
    list += (i + 1 < choices.size() ? ", " : " or ") + choices[i];
  return list;
}

}  // namespace

std::span<const EngineOption> engine_option_table() {
  static const std::vector<EngineOption> table = [] {
    std::vector<EngineOption> all;
    for (const auto add : {add_device_options, add_model_options, add_image_options,
                           add_adapter_options, add_cache_options, add_trace_options})
      add(all);
    return all;
  }();
  return table;
}

const EngineOption& engine_option_named(std::string_view name) {
  for (const EngineOption& option : engine_option_table()) {
    if (option.name == name) return option;
  }
  fail("there is no option '{}'", printable(name));
}

void set_option(EngineOptions& options, const EngineOption& option, const std::string& value) {
  if (const auto* flag = std::get_if<Flag>(&option.value)) {
    if (value != "true" && value != "false") refuse(option, value, "true or false");
    flag->set(options, value == "true");
  } else if (const auto* integer = std::get_if<Integer>(&option.value)) {
    int64_t number = 0;
    if (!parse_number(value, number) || number < integer->least || number > integer->most) {
      refuse(option, value,
             text("an integer from {} to {}", integer->least, grouped(integer->most)));
    }
    integer->set(options, number);
  } else {
    const Text& words = std::get<Text>(option.value);
    if (!words.choices.empty() && std::ranges::count(words.choices, value) == 0)
      refuse(option, value, any_of(words.choices));
    within(text("‹{}›", option.name), [&] { words.set(options, value); });
  }
}

}  // namespace reprise
