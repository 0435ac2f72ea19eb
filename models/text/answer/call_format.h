#pragma once

#include <memory>

#include "models/text/answer/argument_types.h"
#include "models/text/answer/cursor.h"
#include "models/text/answer/delta.h"

namespace reprise {

class ChatTemplate;

inline constexpr std::string_view kCallOpens = "<tool_call>";
inline constexpr std::string_view kCallCloses = "</tool_call>";

/// How a model writes what stands between those two.
enum class CallFormat : uint8_t {
  /// It makes no calls, or in a form that is not understood.
  kNone,
  /// `<function=NAME>`, and a `<parameter=KEY>` for each argument, as Qwen3.5 does.
  kTags,
  /// `{"name": NAME, "arguments": {...}}`, as Qwen2.5 and Qwen3 do.
  kJson,
};

/// Judged by how the template renders a call.
CallFormat call_format_of(const ChatTemplate& chat_template);

/// The start of an answer that must be a call; of any tool if `name` is empty.
std::string call_opening(CallFormat format, std::string_view name);

/// Reads tool calls off the front of a text that may go on, unless it `is_whole`.
class CallReader {
 public:
  virtual ~CallReader() = default;

  /// Whether a call begins `text`. If so it takes the call's start, and names the tool.
  virtual Match begin(std::string& text, bool is_whole, Deltas& deltas) = 0;
  /// Takes what it can of that call. Returns true once it has taken the closing tag.
  virtual bool advance(std::string& text, bool is_whole, Deltas& deltas) = 0;
  /// The model ended its answer in the call. Makes the arguments whole, if that can be done.
  virtual void close(Deltas& deltas) = 0;
};

std::unique_ptr<CallReader> make_tagged_call_reader(std::shared_ptr<const ArgumentTypes> types);
std::unique_ptr<CallReader> make_json_call_reader();

}  // namespace reprise
