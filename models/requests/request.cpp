#include "models/requests/request.h"

#include <algorithm>
#include <charconv>
#include <random>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/requests/chat_body.h"
#include "models/requests/constrain.h"
#include "models/requests/output_format.h"
#include "models/requests/salt.h"

namespace reprise {
namespace {

constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 1024;

void refuse_both_prompts(const JsonFields& body) {
  if (body.has("prompt") && body.has("messages")) fail("give either prompt or messages, not both");
}

bool is_list_of_prompts(const OrderedJson& prompt) {
  return prompt.is_array() && !prompt.empty() && !prompt.front().is_number();
}

std::shared_ptr<const std::vector<std::string>> read_stops(const JsonFields& body, const char* name,
                                                           const ModelText& model) {
  std::vector<std::string> stops = body.strings(name);
  std::erase(stops, "");
  const auto is_long = [](const std::string& stop) { return stop.size() > kMaxStopBytes; };
  if (stops.size() > kMaxStops || std::ranges::any_of(stops, is_long)) {
    body.refuse(name,
                text("the limit is {} strings of {} bytes", kMaxStops, grouped(kMaxStopBytes)));
  }
  if (stops.empty()) return nullptr;
  model.require_tokenizer();
  return std::make_shared<const std::vector<std::string>>(std::move(stops));
}

std::vector<TokenId> read_stop_tokens(const JsonFields& body, const ModelText& model) {
  std::vector<TokenId> tokens = body.token_ids("stop_token_ids");
  if (tokens.size() > kMaxStops)
    body.refuse("stop_token_ids", text("the limit is {} ids", kMaxStops));
  if (!body.flag("ignore_eos"))
    tokens.insert(tokens.end(), model.stop_tokens().begin(), model.stop_tokens().end());
  return tokens;
}

/// OpenAI's is an object by token id. llama.cpp's lists pairs, in which `false` forbids the token.
std::shared_ptr<const std::vector<TokenBias>> read_biases(const JsonFields& body) {
  constexpr double kLargest = 1e6;
  const OrderedJson* entries = body.find("logit_bias");
  if (entries == nullptr || entries->empty()) return nullptr;
  if (!entries->is_structured()) body.refuse("logit_bias", "it must be an object of token ids");
  if (std::ssize(*entries) > kMaxBiases)
    body.refuse("logit_bias", text("the limit is {} tokens", grouped(kMaxBiases)));
  std::vector<TokenBias> biases;
  for (const auto& [key, entry] : entries->items()) {
    const bool is_pair = entries->is_array() && entry.is_array() && entry.size() == 2;
    const std::string id = entries->is_object() ? key : is_pair ? entry[0].dump() : "";
    const OrderedJson& bias = is_pair ? entry[1] : entry;
    const std::string place = text("logit_bias[{}]", printable(key));
    TokenId token = 0;
    const auto [end, error] = std::from_chars(id.data(), id.data() + id.size(), token);
    if (error != std::errc() || end != id.data() + id.size())
      refuse_value(place, entry, "a bias must belong to a token id");
    if (bias != false && (!bias.is_number() || std::abs(bias.get<double>()) > kLargest))
      refuse_value(place, entry, "a bias must be a number from -1,000,000 to 1,000,000");
    biases.push_back({token, static_cast<float>(bias == false ? -kLargest : bias.get<double>())});
  }
  return std::make_shared<const std::vector<TokenBias>>(std::move(biases));
}

int32_t read_max_tokens(const JsonFields& body, const ModelText& model, const FieldNames& names) {
  const int64_t asked =
      body.integer("max_completion_tokens", -1, INT32_MAX,
                   body.integer(names.max_tokens, -1, INT32_MAX, names.default_max_tokens));
  const int32_t most = model.defaults().max_tokens.value_or(INT32_MAX);
  return asked < 0 ? most : std::min(static_cast<int32_t>(asked), most);
}

uint64_t read_seed(const JsonFields& body) {
  const OrderedJson* seed = body.find("seed");
  // 32 bits survive any JSON reader, so the answer's seed can be sent again.
  if (seed == nullptr || (seed->is_number_integer() && !seed->is_number_unsigned() && *seed == -1))
    return std::random_device()();
  if (seed->is_number_unsigned()) return seed->get<uint64_t>();
  return body.integer("seed", INT64_MIN, INT64_MAX);
}

}  // namespace

std::vector<int32_t> read_positions(const JsonFields& body, const char* name, int32_t length) {
  std::vector<int32_t> positions;
  for (const OrderedJson& item : body.list(name)) {
    if (!item.is_number_integer() || item < 0 || item > length) {
      refuse_value(text("{}[{}]", name, positions.size()), item,
                   text("it must be a position from 0 to {}", grouped(length)));
    }
    positions.push_back(item.get<int32_t>());
  }
  std::ranges::sort(positions);
  return positions;
}

TextRequest read_request(const JsonFields& body, const ModelText& model) {
  if (!body.has("prompt") && !body.has("messages"))
    fail("the request has neither prompt nor messages");
  if (read_choice_count(body) != 1) body.refuse("n", "only one answer is supported");
  if (body.has("messages")) return read_chat_request(body, model);
  TextRequest request = read_completion_settings(body, model);
  std::vector<Prompt> prompts = read_prompts(body, model);
  if (prompts.size() != 1) fail("prompt has {} entries; only one is supported", prompts.size());
  request.generation.prompt = std::move(prompts[0].tokens);
  request.generation.boundaries = std::move(prompts[0].boundaries);
  return request;
}

int32_t read_choice_count(const JsonFields& body) {
  return static_cast<int32_t>(body.integer("n", 1, kMaxChoices, 1));
}

TextRequest read_chat_request(const JsonFields& body, const ModelText& model) {
  refuse_both_prompts(body);
  return conversation_of(body).request(body, model);
}

TextRequest read_completion_settings(const JsonFields& body, const ModelText& model,
                                     const FieldNames& names) {
  refuse_both_prompts(body);
  if (body.integer("best_of", 1, INT32_MAX, 1) > read_choice_count(body))
    body.refuse("best_of", "it cannot exceed n");
  if (!body.string("suffix", "").empty()) body.refuse("suffix", "it is not supported");
  TextRequest request = read_generation(body, {}, model, names);
  constrain(request, body, model, {.text = read_text_form(body)});
  return request;
}

std::span<const OrderedJson> prompt_entries(const JsonFields& body) {
  const OrderedJson* prompt = body.find("prompt");
  if (prompt == nullptr || !(prompt->is_string() || prompt->is_array()))
    body.refuse("prompt", "it must be text, token ids, or a list of either");
  if (!is_list_of_prompts(*prompt)) return {prompt, 1};
  if (std::ssize(*prompt) > kMaxSequences) {
    fail("prompt has {} entries; the limit is {}", grouped(std::ssize(*prompt)),
         grouped(kMaxSequences));
  }
  return body.list("prompt");
}

std::vector<Prompt> read_prompts(const JsonFields& body, const ModelText& model) {
  std::vector<Prompt> prompts;
  for (const OrderedJson& entry : prompt_entries(body)) {
    if (entry.is_string()) {
      prompts.push_back({model.encode(entry.get_ref<const std::string&>())});
      continue;
    }
    const bool is_alone = &entry == body.find("prompt");
    const std::string place = is_alone ? "prompt" : text("prompt[{}]", prompts.size());
    if (!entry.is_array()) refuse_value(place, entry, "it must be text or a list of token ids");
    Prompt& ids = prompts.emplace_back();
    ids.tokens = token_ids_of(entry, place);
    if (is_alone)
      ids.boundaries = read_positions(body, "boundaries", static_cast<int32_t>(entry.size()));
  }
  return prompts;
}

TextRequest read_generation(const JsonFields& body, Prompt prompt, const ModelText& model,
                            const FieldNames& names) {
  const auto top_count = [&](const char* name) {
    return static_cast<int32_t>(body.integer(name, 0, kMaxTopLogprobs, 0));
  };
  GenerationRequest generation{.prompt = std::move(prompt.tokens),
                               .sampling = with_fields(model.sampling(), body),
                               .max_tokens = read_max_tokens(body, model, names),
                               .stop_tokens = read_stop_tokens(body, model),
                               .top_logprobs = top_count("top_logprobs"),
                               .cache_salt = read_salt(body),
                               .boundaries = std::move(prompt.boundaries),
                               .biases = read_biases(body),
                               .adapter = model.adapter_for(body)};
  generation.sampling.seed = read_seed(body);
  if (body.has("prompt_logprobs")) generation.prompt_logprobs = top_count("prompt_logprobs");
  return {std::move(generation), {.stops = read_stops(body, names.stop, model)}};
}

}  // namespace reprise
