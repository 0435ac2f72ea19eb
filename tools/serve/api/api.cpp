#include "tools/serve/api/api.h"

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/requests/chat_body.h"
#include "runtime/cache/page_event.h"

namespace reprise::serve {
namespace {

TextRequest counted_chat(const JsonFields& body, const ServedModel& model) {
  Conversation conversation = conversation_of(body);
  conversation.is_only_counted = true;
  return std::move(conversation).request(body, model.text);
}

}  // namespace

void add_choices(ApiCall& call, TextRequest sequence, int32_t count, int32_t context) {
  int64_t tokens = std::ssize(sequence.generation.prompt);
  if (tokens > context) throw too_long(tokens, context);
  for (const TextRequest& earlier : call.sequences) tokens += std::ssize(earlier.generation.prompt);
  const int64_t answers = (std::ssize(call.sequences) + 1) * count;
  if (answers > kMaxSequences || tokens * count > kMaxRequestTokens) {
    fail("the request asks for at least {} answers, to {} prompt tokens; the limits are {} and {}",
         grouped(answers), grouped(tokens * count), grouped(kMaxSequences),
         grouped(kMaxRequestTokens));
  }
  sequence.choice = static_cast<int32_t>(answers - count);
  call.sequences.push_back(std::move(sequence));
  call.per_prompt = count;
}

StatusError too_long(int64_t tokens, int32_t context) {
  return {400,
          text("prompt is too long: {0} tokens > {1} maximum. This model's maximum context length "
               "is {2} tokens, the answer included (--context)",
               tokens, context - 1, context),
          "context_length_exceeded"};
}

OrderedJson tokenize(const OrderedJson& body, const ServedModel& model) {
  const JsonFields fields(body, "");
  TextRequest read;
  if (fields.has("messages")) {
    read = counted_chat(fields, model);
  } else {
    read.generation.prompt = model.text.require_tokenizer().encode(
        fields.string("prompt"), {.add_special_tokens = fields.flag("add_special_tokens", true)});
  }
  const std::vector<TokenId>& tokens = read.generation.prompt;
  OrderedJson result = {
      {"tokens", tokens}, {"count", tokens.size()}, {"max_model_len", model.context}};
  add_warnings(result, read.warnings);
  return result;
}

OrderedJson rendering_of(const TextRequest& sequence) {
  std::vector<TokenId> tokens = sequence.generation.prompt;
  apply_image_keys(sequence.generation.images, 0, tokens);
  std::ranges::transform(tokens, tokens.begin(), as_routed);
  return {{"token_ids", tokens}};
}

OrderedJson detokenize(const OrderedJson& body, const ServedModel& model) {
  const JsonFields fields(body, "");
  if (!fields.has("tokens")) fields.refuse("tokens", "it must be a list of token ids");
  return {{"prompt", decode_strictly(model.text.require_tokenizer(), fields.token_ids("tokens"))}};
}

OrderedJson tokenizer_info(const ServedModel& model) {
  OrderedJson info = {{"bos_token", nullptr}, {"eos_token", nullptr}, {"pad_token", nullptr}};
  for (const auto& [name, token] : model.text.chat_template().special_tokens()) info[name] = token;
  info["chat_template"] = nullptr;
  if (model.text.chat_template().available())
    info["chat_template"] = model.text.chat_template().source();
  info["vocab_size"] = model.text.require_tokenizer().size();
  info["model_max_length"] = model.context;
  return info;
}

// These two have the fields of both OpenAI's answer and Anthropic's.
OrderedJson model_list(const ServedModel& model, std::span<const std::string> adapters) {
  OrderedJson entries = OrderedJson::array({model_entry(model, model.name)});
  for (const std::string& name : adapters)
    entries.emplace_back(model_entry(model, name))
        .update({{"display_name", name}, {"parent", model.name}});
  return {{"object", "list"},
          {"data", entries},
          {"has_more", false},
          {"first_id", model.name},
          {"last_id", entries.back()["id"]}};
}

OrderedJson model_entry(const ServedModel& model, std::string_view name) {
  return {{"id", name},
          {"object", "model"},
          {"created", 0},
          {"owned_by", "reprise"},
          {"type", "model"},
          {"display_name", model.name},
          {"created_at", "1970-01-01T00:00:00Z"},
          {"max_model_len", model.context},
          {"max_input_tokens", model.context - 1}};
}

}  // namespace reprise::serve
