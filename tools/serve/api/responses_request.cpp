#include "kernels/support/format.h"
#include "models/requests/conversation.h"
#include "tools/serve/api/built_in_tools.h"
#include "tools/serve/api/responses.h"

namespace reprise::serve {
namespace {

constexpr const char* kIsStateless = "nothing is stored; send the whole conversation as input";

using Items = std::vector<std::pair<JsonFields, std::string>>;

std::string text_in(const JsonFields& item, const std::string& place, const char* name,
                    Attachments* attachments = nullptr) {
  Content content{.attachments = attachments};
  content.add(item.find(name), place + "." + name);
  return content.text;
}

std::string type_of(const JsonFields& item) {
  return item.string("type", item.has("role") ? "message" : "item_reference");
}

const CallKind* built_in_with(std::string_view CallKind::* field, std::string_view value) {
  const auto found = std::ranges::find(kBuiltInCalls, value, field);
  return found != kBuiltInCalls.end() ? &*found : nullptr;
}

/// Without what the reply or the client has added to the model's own.
OrderedJson arguments_in(const JsonFields& call, const CallKind& kind) {
  OrderedJson arguments = OrderedJson::object();
  const OrderedJson* given = call.find(kind.field);
  if (given == nullptr || !given->is_object()) return given != nullptr ? *given : arguments;
  auto& fields = arguments.get_ref<OrderedJson::object_t&>();
  fields.reserve(given->size());
  for (const auto& [key, value] : given->get_ref<const OrderedJson::object_t&>()) {
    const bool is_added =
        kind.tool_type == "local_shell" && (key == "type" || (key == "env" && value.empty()));
    if (!value.is_null() && !is_added) fields.emplace_back(key, value);
  }
  return arguments;
}

std::string shell_output_in(const JsonFields& item, const std::string& place) {
  std::string output;
  for (const auto& [command, command_place] : objects_in(item, place, "output")) {
    output += command.string("stdout", "") + command.string("stderr", "");
    if (!output.empty() && !output.ends_with('\n')) output += '\n';
    const JsonFields outcome = command.object("outcome");
    output +=
        outcome.string("type", "exit") == "timeout"
            ? "[Timed out.]\n"
            : text("[Exit code {}.]\n", outcome.integer("exit_code", INT64_MIN, INT64_MAX, 0));
  }
  return output;
}

class InputReader {
 public:
  /// The request's `tools`, and those of the items that stand before the first turn.
  void declare_tools(const JsonFields& request, const Items& items) {
    std::vector<Tool> declared;
    read_tools(request, "", "", declared);
    for (const auto& [item, place] : items) {
      const std::string type = type_of(item);
      if (type == "additional_tools") {
        read_tools(item, place, "", declared);
      } else if (type != "message" || !is_system_role(item.string("role"))) {
        break;
      }
      ++leading_items_;
    }
    std::set<std::string> names;
    std::erase_if(declared, [&](const Tool& tool) { return !names.insert(tool.name).second; });
    const auto search = tools.find("tool_search");
    conversation.toolbox.declare(std::move(declared),
                                 search != tools.end() && search->second.is_built_in());
    has_declared_ = true;
  }

  /// The calls and results of hosted tools are passed over.
  void add_item(const JsonFields& item, const std::string& place) {
    const std::string type = type_of(item);
    const bool is_leading = items_read_++ < leading_items_;
    if (type == "item_reference") throw Error(place + " is an item_reference; " + kIsStateless);
    if (type == "message") {
      add_message(item, place);
    } else if (type == "reasoning") {
      add_reasoning(item, place);
    } else if (type == "additional_tools") {
      if (!is_leading) announce_tools(item, place);
    } else if (type == "configuration_update") {
      warn_of_update(place);
    } else if (type.ends_with("_call")) {
      add_call(item, type);
    } else if (type.ends_with("_output")) {
      add_result(item, type, place);
    }
  }

  Conversation conversation;
  ClientTools tools;

 private:
  void read_tools(const JsonFields& holder, const std::string& place, const std::string& group,
                  std::vector<Tool>& found) {
    for (const auto& [tool, tool_place] : objects_in(holder, place, "tools")) {
      const std::string type = tool.string("type", "function");
      if (type == "namespace") {
        read_tools(tool, tool_place, tool.string("name"), found);
      } else if (type == "function" || type == "custom") {
        const std::string name = shown_name(group, tool.string("name"));
        found.push_back(type == "custom" ? free_text_tool(tool, name)
                                         : function_tool(tool, name, tool.find("parameters")));
        note(name, {tool.string("name"), group, type == "custom" ? &kCustomCall : &kFunctionCall});
      } else if (std::optional<Tool> built_in = openai_built_in(tool)) {
        found.push_back(std::move(*built_in));
        note(type, {type, "", built_in_with(&CallKind::tool_type, type)});
      } else {
        conversation.leave_out(tool, tool_place);
      }
    }
  }

  /// Of the declared tools with one name the first counts. One that is loaded later replaces it.
  void note(const std::string& name, ClientTool tool) {
    if (has_declared_ || !tools.contains(name)) tools[name] = std::move(tool);
  }

  /// Returns the words that tell the model.
  std::string load_tools(const JsonFields& holder, const std::string& place) {
    std::vector<Tool> found;
    read_tools(holder, place, "", found);
    std::string words;
    for (Tool& tool : found) words += conversation.toolbox.load(std::move(tool));
    return words;
  }

  void announce_tools(const JsonFields& holder, const std::string& place) {
    const std::string words = load_tools(holder, place);
    if (!words.empty()) conversation.add("system", {with_tags_escaped(words)});
  }

  void warn_of_update(const std::string& place) {
    if (std::exchange(has_warned_of_update_, true)) return;
    conversation.warnings.push_back(
        {"item_ignored",
         place + " is a configuration_update, which is ignored; set the request's own fields"});
  }

  void add_message(const JsonFields& item, const std::string& place) {
    const std::string role = item.string("role");
    Content content{.is_system = is_system_role(role),
                    .is_assistant = role == "assistant",
                    .attachments = role == "user" ? &conversation.attachments : nullptr};
    if (!content.is_system && !content.is_assistant && role != "user")
      item.refuse("role", "it must be system, developer, user or assistant");
    content.add(item.find("content"), place + ".content");
    if (content.is_assistant) {
      conversation.extend_answer(content);
    } else {
      conversation.add(role, std::move(content));
    }
  }

  void add_reasoning(const JsonFields& item, const std::string& place) {
    std::string reasoning = text_in(item, place, "content");
    const std::string kept = item.string("encrypted_content", "");
    if (reasoning.empty()) {
      reasoning = kept.starts_with(kPlainReasoning) ? kept.substr(kPlainReasoning.size())
                                                    : text_in(item, place, "summary");
    }
    if (!reasoning.empty()) conversation.add("assistant", {.reasoning = std::move(reasoning)});
  }

  void add_call(const JsonFields& item, const std::string& type) {
    if (type == kFunctionCall.item_type || type == kCustomCall.item_type) {
      conversation.add_call(
          item.string("call_id", ""), shown_name(item.string("namespace", ""), item.string("name")),
          type == kFunctionCall.item_type ? OrderedJson(item.string("arguments", ""))
                                          : OrderedJson{{"input", item.string("input")}});
    } else if (const CallKind* kind = built_in_with(&CallKind::item_type, type);
               kind != nullptr && !was_hosted(item)) {
      conversation.add_call(item.string("call_id", ""), std::string(kind->tool_type),
                            arguments_in(item, *kind));
    }
  }

  void add_result(const JsonFields& item, const std::string& type, const std::string& place) {
    std::string output;
    if (type == "tool_search_output") {
      if (was_hosted(item)) return announce_tools(item, place);
      output = load_tools(item, place);
      if (output.empty()) output = "No tool was found.";
    } else if (type == "shell_call_output") {
      output = shell_output_in(item, place);
    } else if (type == "apply_patch_call_output") {
      output = text("[{}] {}", item.string("status", "completed"), item.string("output", ""));
    } else if (type == "function_call_output" || type == "custom_tool_call_output" ||
               type == "local_shell_call_output") {
      output = text_in(item, place, "output", &conversation.attachments);
    } else {
      return;
    }
    // A local shell's result names its call in `id`.
    conversation.add("tool", {std::move(output)})["tool_call_id"] = item.string(
        item.has("call_id") || type != "local_shell_call_output" ? "call_id" : "id", "");
  }

  static bool was_hosted(const JsonFields& item) {
    return item.string("execution", "client") == "server";
  }

  size_t leading_items_ = 0;
  size_t items_read_ = 0;
  bool has_declared_ = false;
  bool has_warned_of_update_ = false;
};

}  // namespace

ApiCall read_response(const OrderedJson& body, const ServedModel& model) {
  const JsonFields request(body, "");
  for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
    if (request.has(name)) request.refuse(name, kIsStateless);
  }
  if (request.flag("background"))
    request.refuse("background", "nothing is stored, so a response cannot be fetched later");

  InputReader reader;
  Conversation& conversation = reader.conversation;
  Content instructions{.is_system = true};
  instructions.add(request.find("instructions"), "instructions");
  if (!instructions.text.empty()) conversation.add("system", std::move(instructions));
  const OrderedJson* input = request.find("input");
  const bool has_items = input != nullptr && input->is_array();
  const Items items = has_items ? objects_in(request, "", "input") : Items();
  reader.declare_tools(request, items);
  if (!has_items) conversation.add("user", {request.string("input")});
  for (const auto& [item, place] : items) reader.add_item(item, place);
  conversation.toolbox.read_choice(request);
  conversation.set_effort(request.object("reasoning").string("effort", ""));

  ApiCall call;
  call.sequences.push_back(without_prompt_scores(
      std::move(conversation).request(request, model.text, {.max_tokens = "max_output_tokens"})));
  call.reply = make_response_reply(request, model, call.sequences, std::move(reader.tools));
  return call;
}

}  // namespace reprise::serve
