#include "models/text/model_text.h"

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/constraints/grammars.h"
#include "models/gguf/settings.h"
#include "models/text/recommended_sampling.h"
#include "models/text/template/template_files.h"
#include "models/text/tokenizer/text_memo.h"
#include "runtime/support/files.h"
#include "runtime/weights/gguf_files.h"

namespace reprise {

namespace {

namespace fs = std::filesystem;

// Most templates take only a string as a message's content.
OrderedJson with_parts_joined(OrderedJson messages) {
  for (size_t i = 0; messages.is_array() && i < messages.size(); ++i) {
    if (!messages[i].contains("content") || !messages[i]["content"].is_array()) continue;
    std::string joined;
    for (const OrderedJson& item : messages[i]["content"]) {
      const JsonFields part(item, text("a part of messages[{}].content: ", i));
      if (part.string("type", "text") != "text") part.refuse("type", "only text is supported");
      joined += part.string("text");
    }
    messages[i]["content"] = joined;
  }
  return messages;
}

void add_all_but_tags(ChatText& chat, EncodeOptions::Range range,
                      std::span<const std::string> tags) {
  const std::string_view head = std::string_view(chat.text).substr(0, range.end);
  for (size_t at = range.begin; (at = head.find('<', at)) != std::string_view::npos;) {
    const auto tag = std::ranges::find_if(
        tags, [&](const std::string& each) { return head.substr(at).starts_with(each); });
    if (tag == tags.end()) {
      ++at;
      continue;
    }
    if (range.begin < at) chat.plain.push_back({range.begin, at});
    range.begin = at += tag->size();
  }
  if (range.begin < range.end) chat.plain.push_back(range);
}

Sampling with_defaults(Sampling sampling, const RequestDefaults& defaults) {
  OrderedJson fields = OrderedJson::object();
  const auto add = [&](const char* name, const auto& value) {
    if (value) fields[name] = *value;
  };
  add("temperature", defaults.temperature);
  add("top_k", defaults.top_k);
  add("top_p", defaults.top_p);
  add("min_p", defaults.min_p);
  add("repetition_penalty", defaults.repetition_penalty);
  add("presence_penalty", defaults.presence_penalty);
  add("frequency_penalty", defaults.frequency_penalty);
  return with_fields(sampling, {fields, "the default "});
}

}  // namespace

Sampling with_fields(Sampling sampling, const JsonFields& fields) {
  constexpr double kLargest = 1e6;
  const auto read = [&](const char* name, float& value, double low, double high) {
    value = static_cast<float>(fields.number(name, low, high, value));
  };
  read("temperature", sampling.temperature, 0, kLargest);
  read("top_p", sampling.top_p, 0, 1);
  read("min_p", sampling.min_p, 0, 1);
  read("repetition_penalty", sampling.repetition_penalty, 1 / kLargest, kLargest);
  read("presence_penalty", sampling.presence_penalty, -kLargest, kLargest);
  read("frequency_penalty", sampling.frequency_penalty, -kLargest, kLargest);
  // Other engines turn top-k off with -1.
  const int64_t top_k = fields.integer("top_k", -1, INT32_MAX, sampling.top_k);
  sampling.top_k = static_cast<int32_t>(std::max<int64_t>(top_k, 0));
  // Below this, dividing by it would overflow; the draw is greedy long before.
  if (sampling.temperature < 1e-6F) sampling.temperature = 0;
  return sampling;
}

std::string decode_strictly(const Tokenizer& tokenizer, std::span<const TokenId> ids) {
  for (const TokenId id : ids) {
    if (id >= 0 && id < tokenizer.size()) continue;
    fail("token id {} is out of range; the tokenizer has {} entries", id,
         grouped(tokenizer.size()));
  }
  return tokenizer.decode(ids);
}

ModelText::ModelText(const fs::path& folder, const fs::path& template_file, Refusal refusal)
    : folder_(folder),
      chat_template_(ChatTemplate::load(folder, template_file)),
      late_systems_(chat_template_),
      call_format_(call_format_of(chat_template_)) {
  const auto fault_of = [&](void (ModelText::*read)()) -> std::optional<Error> {
    try {
      (this->*read)();
      return std::nullopt;
    } catch (const Error& error) {
      if (refusal == Refusal::kAtOnce) throw;
      return error;
    }
  };
  settings_fault_ =
      fault_of(is_gguf(folder) ? &ModelText::read_gguf_settings : &ModelText::read_folder_settings);
  tokenizer_fault_ = fault_of(&ModelText::read_tokenizer);
}

void ModelText::read_tokenizer() {
  if (!(is_gguf(folder_) ? GgufFile(folder_).contents.fields().has("tokenizer.ggml.tokens")
                         : is_listed(folder_ / "tokenizer.json")))
    return;
  tokenizer_ = Tokenizer::load(folder_).with_plain_tags();
  tags_ = tokenizer_->tags();
  memo_ = std::make_shared<TextMemo>();
  grammars_ = std::make_shared<Grammars>(*tokenizer_);
  // Qwen3.5's config names only the end of a document, and a GGUF file often only one of its ends.
  std::vector<std::string> ends = {read_special_tokens(folder_)["eos_token"], "<|im_end|>"};
  if (is_gguf(folder_))
    ends.insert(ends.end(), {"<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>"});
  for (const std::string& name : ends) {
    if (const auto token = tokenizer_->find(name); token && !name.empty()) {
      stop_tokens_.push_back(*token);
    }
  }
}

void ModelText::read_folder_settings() {
  for (const std::string_view name : {"config.json", "generation_config.json"}) {
    const fs::path path = folder_ / name;
    if (!is_listed(path)) continue;
    const OrderedJson file = read_settings(path);
    const JsonFields fields(file, path.string() + ": ");
    read_end_tokens(fields);
    if (name != "config.json") {
      read_sampling(fields);
    } else if (!is_listed(folder_ / "generation_config.json")) {
      recommended_ = recommended_sampling(fields.string("model_type", ""));
    }
  }
}

void ModelText::read_gguf_settings() {
  const GgufFile file(folder_);
  const OrderedJson config = gguf_generation_config(file.contents);
  const JsonFields fields(config, folder_.string() + ": general.sampling: ");
  read_end_tokens(fields);
  read_sampling(fields);
  if (fields.has("temperature")) return;
  if (const GgufTraits* traits = find_gguf_traits(file.contents))
    recommended_ = recommended_sampling(traits->model_type);
}

void ModelText::read_end_tokens(const JsonFields& config) {
  for (const JsonFields& level : {config, config.object("text_config")})
    std::ranges::copy(level.token_ids("eos_token_id"), std::back_inserter(stop_tokens_));
}

void ModelText::read_sampling(const JsonFields& config) {
  sampling_ = with_fields({.temperature = 1}, config);
  if (!config.flag("do_sample", config.has("temperature"))) sampling_.temperature = 0;
}

void ModelText::set_defaults(const RequestDefaults& defaults) {
  sampling_ = with_defaults(sampling_, defaults);
  defaults_ = defaults;
}

std::shared_ptr<const Adapter> ModelText::adapter_for(const JsonFields& body) const {
  if (!extras_.adapter_named || !body.has("model")) return nullptr;
  return extras_.adapter_named(body.string("model"));
}

Grammars& ModelText::grammars() const {
  require_tokenizer();
  return *grammars_;
}

bool ModelText::has_chat_template() const {
  return chat_template_.available() || !read_template_sources(folder_).empty();
}

const Sampling& ModelText::sampling() const {
  // Without the tokenizer an answer's end tokens are unknown.
  if (settings_fault_ || tokenizer_fault_)
    throw Error(settings_fault_ ? *settings_fault_ : *tokenizer_fault_);
  return sampling_;
}

Sampling ModelText::chat_sampling(bool thinks) const {
  if (recommended_ == nullptr || defaults_.temperature) return sampling();
  return with_defaults(thinks ? recommended_->thinking : recommended_->direct, defaults_);
}

const Tokenizer& ModelText::require_tokenizer() const {
  if (tokenizer_fault_) throw Error(*tokenizer_fault_);
  if (!tokenizer_)
    fail("text needs a tokenizer, and {} has no {}", folder_.string(),
         is_gguf(folder_) ? "tokenizer.ggml.tokens" : "tokenizer.json");
  return *tokenizer_;
}

std::vector<TokenId> ModelText::encode(std::string_view prompt) const {
  if (prompt.empty()) return {};
  return require_tokenizer().encode(prompt, {.add_special_tokens = true});
}

ChatText ModelText::render(OrderedJson messages, const ChatOptions& options) const {
  messages = with_parts_joined(std::move(messages));
  RenderedChat chat = late_systems_.render(messages, options);
  ChatText result{.text = std::move(chat.text),
                  .generation_prompt_start = chat.generation_prompt_start,
                  .has_tools = !chat.tool_text.empty()};
  for (const SourceSpan& span : chat.message_text) {
    const OrderedJson role = messages[span.index].value("role", OrderedJson());
    // The model writes tags itself, and its instructions may show them.
    if (role == "assistant" || role == "system") {
      add_all_but_tags(result, {span.begin, span.end}, tags_);
    } else {
      result.plain.push_back({span.begin, span.end});
    }
  }
  for (const SourceSpan& span : chat.tool_text) result.plain.push_back({span.begin, span.end});
  std::ranges::sort(result.plain, {}, &EncodeOptions::Range::begin);
  result.boundaries = std::move(chat.message_starts);
  result.boundaries.push_back(chat.generation_prompt_start);
  // A template that opens a think block drops it from the history, so the next turn parts there.
  const size_t header_end = result.text.find('\n', chat.generation_prompt_start);
  if (header_end != std::string::npos) result.boundaries.push_back(header_end + 1);
  return result;
}

Prompt ModelText::encode(const OrderedJson& messages, const ChatOptions& options) const {
  require_tokenizer();
  return encode_chat(render(messages, options));
}

void ModelText::append_answer(ChatText& chat, std::string_view start) const {
  chat.text += start;
  add_all_but_tags(chat, {chat.text.size() - start.size(), chat.text.size()}, tags_);
}

Prompt ModelText::encode_chat(ChatText chat, const std::optional<std::string>& salt) const {
  const EncodeOptions options{.plain_text = std::move(chat.plain),
                              .memo = salt ? memo_.get() : nullptr,
                              .memo_scope = std::hash<std::string>()(salt.value_or(""))};
  Prompt prompt{require_tokenizer().encode(chat.text, options, chat.boundaries)};
  for (const size_t position : chat.boundaries) {
    if (position < prompt.tokens.size())
      prompt.boundaries.push_back(static_cast<int32_t>(position));
  }
  return prompt;
}

}  // namespace reprise
