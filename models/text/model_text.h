#pragma once

#include <functional>
#include <optional>

#include "kernels/step/sampling.h"
#include "kernels/support/error.h"
#include "models/text/answer/call_format.h"
#include "models/text/request_defaults.h"
#include "models/text/template/late_systems.h"
#include "models/text/tokenizer/tokenizer.h"
#include "runtime/support/json_fields.h"

namespace reprise {

class Grammars;
class ImageReader;
struct Adapter;
struct RecommendedSampling;

/// `sampling` with the fields that `fields` sets, but for the seed.
Sampling with_fields(Sampling sampling, const JsonFields& fields);

struct ChatText {
  std::string text;
  /// What came from messages and tools, in ascending order. Control tokens there are plain text.
  std::vector<EncodeOptions::Range> plain;
  /// Byte offsets: where messages start, and where the generation prompt's header ends.
  std::vector<size_t> boundaries;
  size_t generation_prompt_start = 0;
  /// Whether the template has written any of the tools.
  bool has_tools = false;
};

struct Prompt {
  std::vector<TokenId> tokens;
  /// Positions where a later prompt is likely to differ, such as the starts of messages.
  std::vector<int32_t> boundaries;
};

/// What a model that runs offers besides text.
struct ModelExtras {
  /// Null unless it reads images.
  std::shared_ptr<const ImageReader> images;
  /// Images that have more tokens than this together are not worth decoding.
  int32_t context = 0;
  /// Gives the adapter that a request's `model` names, or null for the model itself. Empty if
  /// adapters are off, and any name then stands for the model.
  std::function<std::shared_ptr<const Adapter>(const std::string&)> adapter_named;
};

/// Refuses an id that the tokenizer lacks.
std::string decode_strictly(const Tokenizer& tokenizer, std::span<const TokenId> ids);

/// All of a checkpoint that stands between text and token ids. A folder without a tokenizer, as
/// for random weights, still takes prompts that are ids.
class ModelText {
 public:
  /// When a tokenizer or a generation config that cannot be read is refused.
  enum class Refusal : uint8_t { kAtOnce, kOnUse };

  ModelText(const std::filesystem::path& folder, const std::filesystem::path& template_file,
            Refusal refusal = Refusal::kAtOnce);

  const std::optional<Tokenizer>& tokenizer() const { return tokenizer_; }
  /// Also true for a template that cannot be parsed: using that says why.
  bool has_chat_template() const;
  /// Refuses a value out of its range. Call it before any request is read.
  void set_defaults(const RequestDefaults& defaults);
  const RequestDefaults& defaults() const { return defaults_; }
  /// Call it before any request is read.
  void set_extras(ModelExtras extras) { extras_ = std::move(extras); }
  const ModelExtras& extras() const { return extras_; }
  /// The adapter that a request asks for, or null.
  std::shared_ptr<const Adapter> adapter_for(const JsonFields& body) const;
  /// From the defaults, and else from generation_config.json or a GGUF file's metadata.
  const Sampling& sampling() const;
  /// The same for a chat that sets no temperature. Where neither the model's files nor the defaults
  /// do, it starts from what the model's makers recommend, if that is known.
  Sampling chat_sampling(bool thinks) const;
  const std::vector<TokenId>& stop_tokens() const { return stop_tokens_; }

  std::vector<TokenId> encode(std::string_view prompt) const;
  ChatText render(OrderedJson messages, const ChatOptions& options) const;
  Prompt encode(const OrderedJson& messages, const ChatOptions& options) const;
  /// Adds the start of the assistant's answer.
  void append_answer(ChatText& chat, std::string_view start) const;
  /// With a salt it remembers the messages' ids, for later chats with that salt.
  Prompt encode_chat(ChatText chat, const std::optional<std::string>& salt = {}) const;
  const ChatTemplate& chat_template() const { return chat_template_; }
  /// How the chat template writes a tool call.
  CallFormat call_format() const { return call_format_; }
  /// Refuses if there is no tokenizer.
  const Tokenizer& require_tokenizer() const;
  /// The grammars over the tokenizer's vocabulary. Refuses if there is no tokenizer.
  Grammars& grammars() const;

 private:
  void read_folder_settings();
  void read_gguf_settings();
  void read_tokenizer();
  void read_end_tokens(const JsonFields& config);
  void read_sampling(const JsonFields& config);

  std::filesystem::path folder_;
  std::optional<Tokenizer> tokenizer_;
  ChatTemplate chat_template_;
  LateSystems late_systems_;
  CallFormat call_format_;
  std::vector<std::string> tags_;
  std::shared_ptr<TextMemo> memo_;
  std::shared_ptr<Grammars> grammars_;
  RequestDefaults defaults_;
  ModelExtras extras_;
  Sampling sampling_;
  /// Null if the files have their own settings.
  const RecommendedSampling* recommended_ = nullptr;
  std::vector<TokenId> stop_tokens_;
  std::optional<Error> settings_fault_;
  std::optional<Error> tokenizer_fault_;
};

}  // namespace reprise
