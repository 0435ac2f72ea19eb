#include "tools/run/request.h"

#include <algorithm>
#include <random>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"

namespace reprise {
namespace {

constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 1024;

Prompt read_prompt(const JsonFields& fields, const ModelText& model) {
  const OrderedJson* prompt = fields.find("prompt");
  const OrderedJson* messages = fields.find("messages");
  if (prompt != nullptr && messages != nullptr) fail("give either prompt or messages, not both");
  if (messages != nullptr) {
    return model.encode(*messages, {.tools = fields.find("tools"),
                                    .chat_template_kwargs = fields.find("chat_template_kwargs")});
  }
  if (prompt == nullptr) fail("the request has neither prompt nor messages");
  if (prompt->is_string()) return {model.encode(prompt->get_ref<const std::string&>())};
  if (!prompt->is_array()) fields.refuse("prompt", "it must be text or a list of token ids");
  Prompt ids{fields.token_ids("prompt")};
  ids.boundaries = read_positions(fields, "boundaries", static_cast<int32_t>(ids.tokens.size()));
  return ids;
}

std::vector<std::string> read_stops(const JsonFields& fields, const char* name,
                                    const ModelText& model) {
  std::vector<std::string> stops = fields.strings(name);
  std::erase(stops, "");
  const auto is_long = [](const std::string& stop) { return stop.size() > kMaxStopBytes; };
  if (stops.size() > kMaxStops || std::ranges::any_of(stops, is_long)) {
    fields.refuse(name,
                  text("the limit is {} strings of {} bytes", kMaxStops, grouped(kMaxStopBytes)));
  }
  if (!stops.empty()) model.require_tokenizer();
  return stops;
}

uint64_t read_seed(const JsonFields& fields) {
  const OrderedJson* seed = fields.find("seed");
  // 32 bits survive any JSON reader, so the answer's seed can be sent again.
  if (seed == nullptr) return std::random_device()();
  if (seed->is_number_unsigned()) return seed->get<uint64_t>();
  return fields.integer("seed", INT64_MIN, INT64_MAX);
}

}  // namespace

void refuse_constraints(const JsonFields& fields) {
  if (const OrderedJson* bias = fields.find("logit_bias"); bias != nullptr && !bias->empty()) {
    fields.refuse("logit_bias", "it is not supported");
  }
  if (fields.object("response_format").string("type", "text") != "text") {
    fields.refuse("response_format", "only text is supported");
  }
}

std::vector<int32_t> read_positions(const JsonFields& fields, const char* name, int32_t length) {
  std::vector<int32_t> positions;
  for (const OrderedJson& item : fields.list(name)) {
    if (!item.is_number_integer() || item < 0 || item > length) {
      refuse_value(text("{}[{}]", name, positions.size()), item,
                   text("it must be a position from 0 to {}", grouped(length)));
    }
    positions.push_back(item.get<int32_t>());
  }
  std::ranges::sort(positions);
  return positions;
}

std::vector<int32_t> user_starts_of(const OrderedJson& messages,
                                    std::span<const int32_t> boundaries) {
  std::vector<int32_t> starts;
  for (size_t i = 0; i < std::min(messages.size(), boundaries.size()); ++i) {
    if (messages[i].contains("role") && messages[i]["role"] == "user")
      starts.push_back(boundaries[i]);
  }
  return starts;
}

Request read_request(OrderedJson body, const OrderedJson& defaults, const ModelText& model) {
  const JsonFields fields(body, "");
  for (const auto& entry : defaults.items()) {
    if (!fields.has(entry.key())) body[entry.key()] = entry.value();
  }
  return read_request(fields, model);
}

Request read_request(const JsonFields& fields, const ModelText& model) {
  if (fields.integer("n", 1, INT32_MAX, 1) != 1) fields.refuse("n", "only one answer is supported");
  refuse_constraints(fields);
  return read_generation(fields, read_prompt(fields, model), model);
}

Request read_generation(const JsonFields& fields, Prompt prompt, const ModelText& model,
                        const FieldNames& names) {
  const auto count = [&](const char* name, int32_t most, int32_t fallback) {
    return static_cast<int32_t>(fields.integer(name, 0, most, fallback));
  };
  GenerationRequest generation{
      .prompt = std::move(prompt.tokens),
      .sampling = with_fields(model.sampling(), fields),
      .max_tokens = count("max_completion_tokens", INT32_MAX,
                          count(names.max_tokens, INT32_MAX, names.default_max_tokens)),
      .top_logprobs = count("top_logprobs", kMaxTopLogprobs, 0),
      .cache_salt = fields.string("cache_salt", ""),
      .boundaries = std::move(prompt.boundaries)};
  generation.sampling.seed = read_seed(fields);
  if (!fields.flag("ignore_eos")) generation.stop_tokens = model.stop_tokens();
  if (fields.has("prompt_logprobs")) {
    generation.prompt_logprobs = count("prompt_logprobs", kMaxTopLogprobs, 0);
  }
  return {std::move(generation), read_stops(fields, names.stop, model)};
}

}  // namespace reprise
