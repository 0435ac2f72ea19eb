#include "models/requests/conversation.h"
#include "models/text/answer/cursor.h"
#include "tools/serve/api/built_in_tools.h"
#include "tools/serve/api/messages.h"

namespace reprise::serve {
namespace {

// Claude Code adds these after a result. As a user's message, either would end the tool loop, and
// the template would drop the thinking in it.
constexpr std::string_view kReminder = "<system-reminder>";
constexpr std::string_view kToolLoaded = "Tool loaded.";

class MessageReader {
 public:
  void declare_tools(const JsonFields& request) {
    std::vector<Tool> tools;
    bool can_load = true;
    for (const auto& [entry, place] : objects_in(request, "", "tools")) {
      if (std::optional<Tool> tool = tool_of(entry, place)) tools.push_back(std::move(*tool));
      if (is_hosted_search(entry)) can_load = false;
    }
    conversation.toolbox.declare(std::move(tools), can_load);
  }

  void add_message(const JsonFields& message, const std::string& place) {
    const std::string role = message.string("role");
    if (role != "user" && role != "assistant" && role != "system")
      message.refuse("role", "it must be user, assistant or system");
    const OrderedJson* blocks = message.find("content");
    if (blocks != nullptr && blocks->is_array()) {
      role == "assistant" ? add_answer_blocks(message, place) : add_blocks(role, message, place);
    } else if (role == "assistant") {
      conversation.extend_answer({message.string("content")});
    } else {
      conversation.add(role, {message.string("content")});
    }
  }

  void read_choice(const JsonFields& choice) {
    Toolbox& toolbox = conversation.toolbox;
    const std::string type = choice.string("type", "auto");
    if (type == "none") {
      toolbox.use = ToolUse::kNone;
    } else if (type == "any" || type == "tool") {
      toolbox.use = ToolUse::kRequired;
      if (type == "tool") toolbox.required = choice.string("name");
    } else if (type != "auto") {
      choice.refuse("type", "it must be auto, any, tool or none");
    }
    toolbox.is_one_call = choice.flag("disable_parallel_tool_use");
  }

  Conversation conversation;

 private:
  struct Result {
    std::string call_id;
    Content content;
  };

  std::optional<Tool> tool_of(const JsonFields& entry, const std::string& place) {
    if (entry.string("type", "custom") == "custom")
      return function_tool(entry, entry.string("name"), entry.find("input_schema"));
    std::optional<Tool> tool = anthropic_built_in(entry);
    if (!tool) conversation.leave_out(entry, place);
    return tool;
  }

  void add_answer_blocks(const JsonFields& message, const std::string& place) {
    conversation.assistant();
    for (const auto& [block, block_place] : objects_in(message, place, "content")) {
      const std::string type = block.string("type");
      if (type == "text") conversation.extend_answer({block.string("text")});
      if (type == "thinking") {
        Conversation::append(conversation.assistant()["reasoning_content"],
                             block.string("thinking"));
      }
      if (type == "tool_use") {
        conversation.add_call(block.string("id", ""), block.string("name"),
                              block.has("input") ? *block.find("input") : OrderedJson());
      }
    }
  }

  /// Each result becomes a tool's message, and the other blocks one message after them.
  void add_blocks(const std::string& role, const JsonFields& message, const std::string& place) {
    Content own{.attachments = role == "user" ? &conversation.attachments : nullptr};
    std::vector<Result> results;
    std::optional<size_t> last_loading;
    const OrderedJson* json = message.list("content").data();
    for (const auto& [block, block_place] : objects_in(message, place, "content")) {
      const std::string type = block.string("type");
      const std::string words = type == "text" && !results.empty() && own.text.empty()
                                    ? block.string("text")
                                    : std::string();
      if (type == "tool_result") {
        Content result{.toolbox = &conversation.toolbox, .attachments = &conversation.attachments};
        result.add(block.find("content"), block_place + ".content");
        if (result.has_tool_reference) last_loading = results.size();
        results.push_back({block.string("tool_use_id", ""), std::move(result)});
      } else if (type == "tool_addition" || type == "tool_removal") {
        if (!own.text.empty() && !own.text.ends_with('\n')) own.text += '\n';
        own.text += with_tags_escaped(change_tools(block, block_place));
      } else if (last_loading && words == kToolLoaded) {
        results[*last_loading].content.text += words;
      } else if (Cursor(words, true).word(kReminder).match() == Match::kYes) {
        results.back().content.text += "\n\n" + words;
      } else {
        own.add_part(*json, block_place);
      }
      ++json;
    }
    for (Result& result : results)
      conversation.add("tool", std::move(result.content))["tool_call_id"] = result.call_id;
    if (results.empty() || !own.text.empty()) conversation.add(role, std::move(own));
  }

  /// Returns the words that tell the model. The tools of hosted MCP servers are passed over.
  std::string change_tools(const JsonFields& block, const std::string& place) {
    Toolbox& toolbox = conversation.toolbox;
    const JsonFields target = block.object("tool");
    const bool adds = block.string("type") == "tool_addition";
    if (target.string("type") == "tool_reference")
      return adds ? toolbox.load(target.string("name")) : toolbox.withdraw(target.string("name"));
    if (!adds || target.string("type") != "tool_definition") return "";
    std::optional<Tool> tool = tool_of(target.object("definition"), place + ".tool.definition");
    return tool ? toolbox.load(std::move(*tool)) : "";
  }
};

TextRequest request_of(const JsonFields& request, const ServedModel& model,
                       bool is_only_counted = false) {
  if (!request.has("messages")) request.refuse("messages", "it must be a list of messages");
  MessageReader reader;
  Conversation& conversation = reader.conversation;
  conversation.is_only_counted = is_only_counted;
  reader.declare_tools(request);
  Content system{.is_system = true};
  system.add(request.find("system"), "system");
  if (!system.text.empty()) conversation.add("system", std::move(system));
  for (const auto& [message, place] : objects_in(request, "", "messages"))
    reader.add_message(message, place);
  reader.read_choice(request.object("tool_choice"));

  // In this API thinking is off unless it is asked for, whatever the template's default.
  const JsonFields thinking = request.object("thinking");
  conversation.thinks = thinking.has("type") ? thinking.string("type") != "disabled"
                                             : model.text.defaults().thinks.value_or(false);
  if (*conversation.thinks)
    conversation.effort = request.object("output_config").string("effort", "");
  conversation.continues = true;
  return std::move(conversation).request(request, model.text, {.stop = "stop_sequences"});
}

}  // namespace

ApiCall read_message(const OrderedJson& body, const ServedModel& model) {
  const JsonFields request(body, "");
  ApiCall call;
  call.sequences.push_back(without_prompt_scores(request_of(request, model)));
  call.reply = make_message_reply(request, model, call.sequences);
  return call;
}

OrderedJson count_message_tokens(const OrderedJson& body, const ServedModel& model) {
  const TextRequest read = request_of({body, ""}, model, true);
  OrderedJson result = {{"input_tokens", read.generation.prompt.size()}};
  add_warnings(result, read.warnings);
  return result;
}

}  // namespace reprise::serve
