#include "tools/serve/api/conversation.h"

#include "kernels/support/format.h"

namespace reprise::serve {
namespace {

bool holds_object(const std::string& json) {
  try {
    return parse_ordered_json(json, "").is_object();
  } catch (const Error&) {
    return false;
  }
}

const char* medium_of(const std::string& type) {
  for (const auto& [word, medium] : {std::pair{"image", "an image"},
                                     {"screenshot", "an image"},
                                     {"audio", "a sound"},
                                     {"video", "a video"}}) {
    if (type.find(word) != std::string::npos) return medium;
  }
  return "a file";
}

/// What the template's own generation prompt leaves for the answer.
Thinking thinking_after(const ChatText& chat) {
  const size_t start = chat.generation_prompt_start;
  const std::string_view prompt = std::string_view(chat.text).substr(start);
  if (prompt.find(kThinkCloses) != std::string_view::npos) return Thinking::kOff;
  return prompt.find(kThinkOpens) != std::string_view::npos ? Thinking::kOpen : Thinking::kAllowed;
}

}  // namespace

void Content::add(const OrderedJson* content, const std::string& place) {
  if (content == nullptr) return;
  if (!content->is_array()) return add_part(*content, place);
  for (size_t i = 0; i < content->size(); ++i)
    add_part((*content)[i], reprise::text("{}[{}]", place, i));
}

void Content::add_part(const OrderedJson& part, const std::string& place) {
  if (part.is_string()) {
    text += part.get_ref<const std::string&>();
    return;
  }
  if (!part.is_object()) refuse_value(place, part, "content must be a string or a list of parts");
  const JsonFields fields(part, place + ".");
  const std::string type = fields.string("type", "text");
  if (type.ends_with("text")) {
    text += fields.string("text");
  } else if (type == "refusal") {
    text += fields.string("refusal");
  } else if (type == "tool_reference") {
    text += fields.string("tool_name") + '\n';
  } else if (type == "search_result") {
    add(fields.find("content"), place + ".content");
  } else if (type == "document" && fields.object("source").string("type", "") == "text") {
    text += fields.object("source").string("data");
  } else {
    text += reprise::text("[Left out: {}. This model reads text only.]", medium_of(type));
    refusal = reprise::text("{} is {} ({}); this model reads text only", place, medium_of(type),
                            printable(type));
  }
}

OrderedJson& Conversation::add(const std::string& role, Content content) {
  if (role == "user" || role == "assistant") refusal_ = role == "user" ? content.refusal : "";
  return messages_.emplace_back(OrderedJson{{"role", role == "developer" ? "system" : role},
                                            {"content", std::move(content.text)}});
}

OrderedJson& Conversation::assistant() {
  const bool is_begun = !messages_.empty() && messages_.back()["role"] == "assistant";
  return is_begun ? messages_.back() : add("assistant", {});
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

void Conversation::add_tool(OrderedJson tool, const std::string& place) {
  JsonFields(tool, place + ".").object("function").string("name");
  tools_.push_back(std::move(tool));
}

void Conversation::add_tool(const JsonFields& source, const std::string& name,
                            const OrderedJson* schema) {
  OrderedJson function = {{"name", name}};
  if (source.has("description")) function["description"] = source.string("description");
  if (schema != nullptr) function["parameters"] = *schema;
  tools_.push_back({{"type", "function"}, {"function", std::move(function)}});
}

void Conversation::read_tool_choice(const JsonFields& request) {
  is_one_call = !request.flag("parallel_tool_calls", true);
  const OrderedJson* choice = request.find("tool_choice");
  if (choice == nullptr || *choice == "auto") return;
  tool_use = *choice == "none" ? ToolUse::kNone : ToolUse::kRequired;
  if (*choice == "none" || *choice == "required") return;
  if (!choice->is_object())
    request.refuse("tool_choice", "it must be auto, none, required or an object");
  // The chat API nests the fields under the type's name.
  const auto fields_of = [](const JsonFields& outer) {
    const std::string type = outer.string("type", "function");
    return outer.has(type) ? outer.object(type) : outer;
  };
  const JsonFields named = fields_of(request.object("tool_choice"));
  if (!named.has("tools")) {
    if (!named.has("name")) request.refuse("tool_choice", "only a function can be required");
    required_tool = named.string("name");
  } else if (named.string("mode", "auto") == "auto") {
    tool_use = ToolUse::kAuto;
  } else if (named.list("tools").size() == 1) {
    required_tool = fields_of({named.list("tools")[0], "tool_choice.tools[0]."}).string("name");
  }
}

void Conversation::set_effort(const std::string& name) {
  if (name.empty()) return;
  thinks = name != "none" && name != "minimal";
  if (*thinks) effort = name;
}

ChatText Conversation::render(const JsonFields& request, const ServedModel& model) const {
  OrderedJson kwargs = OrderedJson::object();
  if (thinks) kwargs["enable_thinking"] = *thinks;
  if (request.object("chat_template_kwargs"); request.has("chat_template_kwargs"))
    kwargs.update(*request.find("chat_template_kwargs"));
  const ChatOptions options{.tools = &tools_, .chat_template_kwargs = &kwargs};
  if (!effort.empty() && !kwargs.contains("reasoning_effort")) {
    try {
      kwargs["reasoning_effort"] = effort;
      return model.text.render(messages_, options);
    } catch (const Error&) {
      // The template may know other levels than the client.
      kwargs.erase("reasoning_effort");
    }
  }
  return model.text.render(messages_, options);
}

std::string Conversation::forced_opening(const ServedModel& model) const {
  if (tool_use != ToolUse::kRequired) return "";
  if (tools_.empty()) fail("tool_choice requires a call, but there is no function among the tools");
  if (model.calls == CallFormat::kNone)
    fail("tool_choice requires a call, but the model's chat template has no known form of one");
  const auto name_of = [](const OrderedJson& tool) {
    return tool["function"]["name"].get<std::string>();
  };
  if (required_tool.empty())
    return call_opening(model.calls, tools_.size() == 1 ? name_of(tools_[0]) : "");
  if (std::ranges::find(tools_, required_tool, name_of) == tools_.end())
    fail("tool_choice names '{}', which is not among the tools", printable(required_tool));
  return call_opening(model.calls, required_tool);
}

Question Conversation::question(const JsonFields& request, const ServedModel& model,
                                const FieldNames& names) && {
  if (!refusal_.empty()) throw Error(refusal_);
  refuse_constraints(request);
  const Tokenizer& tokenizer = model.text.require_tokenizer();
  const std::string opening = forced_opening(model);
  std::string start = opening;
  if (continues && !messages_.empty() && messages_.back()["role"] == "assistant") {
    if (!opening.empty() || messages_.back().contains("tool_calls"))
      fail("the last message is the assistant's, and a tool call cannot continue it");
    start = messages_.back()["content"];
    messages_.erase(messages_.size() - 1);
  }

  ChatText chat = render(request, model);
  AnswerForm form{.thinking = start.empty() ? thinking_after(chat) : Thinking::kOff};
  if (!start.empty()) {
    if (thinking_after(chat) == Thinking::kOpen) chat.text += text("\n{}\n\n", kThinkCloses);
    model.text.append_answer(chat, start);
  }
  Request read = read_generation(
      request, model.text.encode_chat(std::move(chat), request.string("cache_salt", "")),
      model.text, names);
  read.generation.prompt_logprobs.reset();
  form.stops = std::move(read.stop);
  if (tool_use == ToolUse::kNone) {
    if (!tools_.empty()) read.generation.banned_token = tokenizer.find(kCallOpens);
  } else if (!tools_.empty()) {
    form.calls = model.calls;
    form.types = std::make_shared<ArgumentTypes>(argument_types_of(tools_));
    form.is_one_call = is_one_call || !required_tool.empty();
  }
  return {std::move(read.generation), std::move(form), opening};
}

std::vector<std::pair<JsonFields, std::string>> objects_in(const JsonFields& fields,
                                                           const std::string& place,
                                                           const char* name) {
  std::vector<std::pair<JsonFields, std::string>> all;
  for (const OrderedJson& item : fields.list(name)) {
    const std::string own = text("{}{}{}[{}]", place, place.empty() ? "" : ".", name, all.size());
    if (!item.is_object()) refuse_value(own, item, "it must be an object");
    all.emplace_back(JsonFields(item, own + "."), own);
  }
  return all;
}

}  // namespace reprise::serve
