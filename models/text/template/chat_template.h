#pragma once

#include <cstddef>
#include <ctime>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/support/json.h"

namespace reprise {

/// What a template sees besides the messages. A null pointer and a JSON null both mean "absent".
struct ChatOptions {
  const OrderedJson* tools = nullptr;                 ///< A list of objects.
  const OrderedJson* chat_template_kwargs = nullptr;  ///< An object of further variables.
  bool add_generation_prompt = true;
  std::optional<std::time_t> now;  ///< The time for `strftime_now`; by default the clock's.
};

/// Bytes [begin, end) of a rendered chat that were taken from entry `index` of the messages or of
/// the tools.
struct SourceSpan {
  size_t begin = 0;
  size_t end = 0;
  size_t index = 0;

  bool operator==(const SourceSpan&) const = default;
};

/// Every offset counts bytes of `text` and lies between two code points.
struct RenderedChat {
  std::string text;
  /// One offset a message, its role header included; never decreasing. A message that the template
  /// drops, or moves ahead of its predecessor, starts where the next one does.
  std::vector<size_t> message_starts;
  /// `text.size()` when there is no generation prompt.
  size_t generation_prompt_start = 0;
  /// What the messages' strings became: content, reasoning, tool calls. Roles and the template's
  /// own literals are left out. Ascending and disjoint; two messages' spans may touch.
  std::vector<SourceSpan> message_text;
  /// The same for the strings of the tool definitions.
  std::vector<SourceSpan> tool_text;
};

/// Variables such as {"bos_token", "<s>"}.
using TokenVariables = std::map<std::string, std::string>;

/// A model's Jinja chat template, rendered as transformers' `apply_chat_template` renders it.
/// Immutable: copies are cheap, and any number of threads may render at once.
class ChatTemplate {
 public:
  /// Reads a checkpoint folder's template and special tokens. If the template is missing or cannot
  /// be parsed, only `render` says so, since plain prompts do not need it. A non-empty
  /// `template_file` (--chat-template) replaces the checkpoint's template and is checked at once.
  static ChatTemplate load(const std::filesystem::path& folder,
                           const std::filesystem::path& template_file = {});

  /// Parses `source` at once. `origin` starts error messages.
  static ChatTemplate from_source(std::string_view source, std::string_view origin,
                                  const TokenVariables& tokens = {});

  /// False when the checkpoint has no template that could be parsed.
  bool available() const;

  const std::string& source() const;
  const TokenVariables& special_tokens() const;
  /// The sources and special tokens, without paths: equal for templates that render alike.
  std::string identity() const;

  /// `messages` is a non-empty list of objects. A tool call's `arguments` may be a JSON string.
  /// Throws Error for a malformed request, a `raise_exception` or a limit that was reached.
  RenderedChat render(const OrderedJson& messages, const ChatOptions& options = {}) const;

 private:
  struct State;
  explicit ChatTemplate(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

}  // namespace reprise
