#include "models/requests/chat_body.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

namespace reprise {
namespace {

/// A message's other fields go to the template as they are, since it may know them.
constexpr std::array<std::string_view, 5> kFieldsThatAreRead = {"role", "content", "reasoning",
                                                                "reasoning_content", "tool_calls"};

void add_message(Conversation& conversation, const OrderedJson& object, const std::string& place) {
  const JsonFields message(object, place + ".");
  const std::string role = message.string("role");
  if (!is_system_role(role) && role != "user" && role != "assistant" && role != "tool" &&
      role != "function")
    message.refuse("role", "it must be system, developer, user, assistant or tool");
  const bool is_result = role == "tool" || role == "function";
  Content content{.is_system = is_system_role(role),
                  .is_assistant = role == "assistant",
                  .toolbox = is_result ? &conversation.toolbox : nullptr,
                  .attachments = is_result || role == "user" ? &conversation.attachments : nullptr};
  content.add(message.find("content"), place + ".content");
  OrderedJson& added = conversation.add(is_result ? "tool" : role, std::move(content));
  // The keys are known to differ, so none needs a search.
  auto& fields = added.get_ref<OrderedJson::object_t&>();
  fields.reserve(fields.size() + object.size());
  for (const auto& field : object.items()) {
    if (!field.value().is_null() && std::ranges::count(kFieldsThatAreRead, field.key()) == 0)
      fields.emplace_back(field.key(), field.value());
  }
  if (role != "assistant") return;
  // Routers and clients differ in its name.
  for (const char* name : {"reasoning", "reasoning_content"}) {
    const OrderedJson* reasoning = message.find(name);
    if (reasoning == nullptr || !reasoning->is_string()) continue;
    if (*reasoning != OrderedJson("") || !added.contains("reasoning_content"))
      added["reasoning_content"] = *reasoning;
  }
  for (const auto& [call, call_place] : objects_in(message, place, "tool_calls")) {
    const bool is_custom = call.has("custom");
    const JsonFields function = call.object(is_custom ? "custom" : "function");
    OrderedJson arguments = function.has("arguments") ? *function.find("arguments") : OrderedJson();
    if (is_custom) arguments = {{"input", function.string("input", "")}};
    conversation.add_call(call.string("id", ""), function.string("name"), std::move(arguments));
  }
}

void declare_tools(Conversation& conversation, const JsonFields& request) {
  std::vector<Tool> tools;
  bool can_load = true;
  size_t index = 0;
  for (const auto& [tool, place] : objects_in(request, "", "tools")) {
    const std::string type = tool.string("type", "function");
    if (type == "custom") tool.refuse("type", "custom tools work in /v1/responses");
    if (type == "function") {
      tools.push_back(chat_tool(request.list("tools")[index], place));
    } else {
      conversation.leave_out(tool, place);
    }
    if (is_hosted_search(tool)) can_load = false;
    ++index;
  }
  conversation.toolbox.declare(std::move(tools), can_load);
}

}  // namespace

Conversation conversation_of(const JsonFields& request) {
  if (!request.has("messages")) request.refuse("messages", "it must be a list of messages");
  if (!request.list("functions").empty()) request.refuse("functions", "give them as tools");
  for (const std::string& modality : request.strings("modalities")) {
    if (modality != "text") request.refuse("modalities", "only text is supported");
  }
  Conversation conversation;
  declare_tools(conversation, request);
  size_t index = 0;
  for (const auto& message : objects_in(request, "", "messages"))
    add_message(conversation, request.list("messages")[index++], message.second);
  conversation.toolbox.read_choice(request);
  conversation.set_effort(request.string("reasoning_effort", ""));
  // The settings of other providers, which clients send to any server of this API.
  if (const OrderedJson* reasoning = request.find("reasoning"); reasoning && reasoning->is_object())
    conversation.set_effort(request.object("reasoning").string("effort", ""));
  if (const OrderedJson* thinking = request.find("thinking"); thinking && thinking->is_object())
    conversation.thinks = request.object("thinking").string("type", "") != "disabled";
  if (request.has("enable_thinking")) conversation.thinks = request.flag("enable_thinking");
  conversation.continues = request.flag("continue_final_message");
  conversation.adds_generation_prompt =
      conversation.continues || request.flag("add_generation_prompt", true);
  return conversation;
}

}  // namespace reprise
