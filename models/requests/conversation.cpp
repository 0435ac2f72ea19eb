#include "models/requests/conversation.h"

#include "kernels/support/format.h"
#include "models/requests/salt.h"
#include "models/requests/turns.h"
#include "runtime/support/work_meter.h"

namespace reprise {
namespace {

bool holds_object(const std::string& json) {
  try {
    return parse_ordered_json(json, "").is_object();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

OrderedJson& Conversation::add(const std::string& role, Content content) {
  WorkMeter::step();
  // Some clients pass on a tool's image in a user message after its result.
  if (role == "user" || role == "assistant")
    question_ = role == "user" && !last_of("tool") ? std::optional(messages_.size()) : std::nullopt;
  OrderedJson& added = messages_.emplace_back(OrderedJson{
      {"role", is_system_role(role) ? "system" : role}, {"content", std::move(content.text)}});
  if (!content.reasoning.empty()) added["reasoning_content"] = std::move(content.reasoning);
  return added;
}

OrderedJson* Conversation::last_of(std::string_view role) {
  return !messages_.empty() && messages_.back()["role"] == role ? &messages_.back() : nullptr;
}

OrderedJson& Conversation::assistant() {
  return last_of("assistant") ? messages_.back() : add("assistant", {});
}

void Conversation::append(OrderedJson& field, const std::string& more) {
  if (!field.is_string()) field = "";
  field.get_ref<std::string&>() += more;
}

void Conversation::extend_answer(const Content& content) {
  append(assistant()["content"], content.text);
  if (!content.reasoning.empty()) append(assistant()["reasoning_content"], content.reasoning);
}

void Conversation::add_call(const std::string& id, const std::string& tool, OrderedJson arguments) {
  // A call that was cut off would make the template refuse this turn, and every later one.
  if (!arguments.is_object() &&
      !(arguments.is_string() && holds_object(arguments.get<std::string>())))
    arguments = OrderedJson::object();
  assistant()["tool_calls"].push_back(
      {{"id", id},
       {"type", "function"},
       {"function", {{"name", tool}, {"arguments", std::move(arguments)}}}});
}

void Conversation::set_effort(const std::string& name) {
  if (name.empty()) return;
  thinks = name != "none" && name != "minimal";
  if (*thinks) effort = name;
}

void Conversation::leave_out(const JsonFields& tool, const std::string& place) {
  const std::string type = tool.string("type", "");
  if (!type.starts_with("computer") && !type.starts_with("browser")) return;
  constexpr const char* kCode = "tool_needs_images";
  if (!warnings.empty() && warnings.back().code == std::string_view(kCode)) return;
  warnings.push_back(
      {kCode, text("{} ({}) works by screenshots and is defined by its provider, so it is left out",
                   place, printable(type))});
}

void Conversation::complete(const JsonFields& body, const ModelText& model) {
  if (!attachments.empty()) {
    attachments.read(model, read_salt(body), /*decodes=*/!is_only_counted);
    for (size_t i = 0; i < messages_.size(); ++i)
      attachments.leave_out_unread(messages_[i]["content"].get_ref<std::string&>(),
                                   /*refuses=*/i == question_ && !is_only_counted);
  }
  arrange_turns(messages_);
  toolbox.complete();
}

}  // namespace reprise
