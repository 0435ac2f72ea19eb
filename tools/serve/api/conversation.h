#pragma once

#include <nlohmann/json.hpp>

#include "tools/run/request.h"
#include "tools/serve/api/api.h"

namespace reprise::serve {

enum class ToolUse : uint8_t { kAuto, kNone, kRequired };

/// The text of a message's content.
struct Content {
  /// Takes a string, or a list of any API's parts. `place` names it in a refusal.
  void add(const OrderedJson* content, const std::string& place);
  /// What is not text becomes a notice.
  void add_part(const OrderedJson& part, const std::string& place);

  std::string text;
  /// Why it could not be answered as the last user message.
  std::string refusal;
};

/// What the three chat APIs have in common, gathered in the form that templates take.
class Conversation {
 public:
  /// Returns the message, for further fields. A developer's message is a system's.
  OrderedJson& add(const std::string& role, Content content);
  /// The assistant's message that ends the conversation, which is begun if there is none.
  OrderedJson& assistant();
  /// `arguments` is an object, or a string that holds one.
  void add_call(const std::string& id, const std::string& tool, OrderedJson arguments);
  /// `tool` is as in OpenAI's chat API.
  void add_tool(OrderedJson tool, const std::string& place);
  /// With the description that `source` has, if any.
  void add_tool(const JsonFields& source, const std::string& name, const OrderedJson* schema);
  /// OpenAI's words: "auto", "none", "required", or an object that names tools.
  void read_tool_choice(const JsonFields& request);
  /// "none" and "minimal" turn thinking off, and any other effort on.
  void set_effort(const std::string& name);

  /// The question, with the sampling and the `chat_template_kwargs` of `request`.
  Question question(const JsonFields& request, const ServedModel& model,
                    const FieldNames& names = {}) &&;

  ToolUse tool_use = ToolUse::kAuto;
  /// Empty for any.
  std::string required_tool;
  bool is_one_call = false;
  std::optional<bool> thinks;
  std::string effort;
  /// A last message of the assistant's is the start of the answer.
  bool continues = false;

 private:
  ChatText render(const JsonFields& request, const ServedModel& model) const;
  std::string forced_opening(const ServedModel& model) const;

  OrderedJson messages_ = OrderedJson::array();
  OrderedJson tools_;
  std::string refusal_;
};

/// The items of a list of objects, each with its place: "messages[2]".
std::vector<std::pair<JsonFields, std::string>> objects_in(const JsonFields& fields,
                                                           const std::string& place,
                                                           const char* name);

}  // namespace reprise::serve
