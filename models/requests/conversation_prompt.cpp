// How a conversation becomes a prompt, and what that leaves for its answer.

#include "kernels/support/format.h"
#include "models/requests/constrain.h"
#include "models/requests/conversation.h"
#include "models/requests/forced_call.h"
#include "models/requests/output_format.h"
#include "models/requests/salt.h"

namespace reprise {
namespace {

/// What the template's own generation prompt leaves for the answer.
Thinking thinking_after(const ChatText& chat) {
  const size_t start = chat.generation_prompt_start;
  const std::string_view prompt = std::string_view(chat.text).substr(start);
  if (prompt.find(kThinkCloses) != std::string_view::npos) return Thinking::kOff;
  return prompt.find(kThinkOpens) != std::string_view::npos ? Thinking::kOpen : Thinking::kAllowed;
}

/// Adds what the answer starts with, and returns where that leaves its thinking.
Thinking begin_answer(ChatText& chat, const ModelText& model, const std::string& reasoning,
                      std::string start) {
  const Thinking thinking = thinking_after(chat);
  const bool has_tags = start.starts_with(kThinkOpens);
  const bool is_open = has_tags && start.find(kThinkCloses) == std::string::npos;
  if (thinking == Thinking::kOpen) {
    start = has_tags ? start.erase(0, start.find_first_not_of('\n', kThinkOpens.size()))
                     : text("{}\n{}\n\n{}", reasoning, kThinkCloses, start);
  } else if (thinking == Thinking::kAllowed && !has_tags && !reasoning.empty()) {
    start = text("{}\n{}\n{}\n\n{}", kThinkOpens, reasoning, kThinkCloses, start);
  }
  model.append_answer(chat, start);
  return is_open ? Thinking::kOpen : Thinking::kOff;
}

// Without this field, templates take all before a "</think>" in an answer for its reasoning.
void keep_mentions_of_thinking(OrderedJson& message) {
  const std::string& content = message["content"].get_ref<const std::string&>();
  if (message["role"] == "assistant" && !message.contains("reasoning_content") &&
      !content.starts_with(kThinkOpens) && content.find(kThinkCloses) != std::string::npos) {
    message["reasoning_content"] = "";
  }
}

/// Of the `boundaries` of a prompt that was rendered from `messages`, those that start a user's.
std::vector<int32_t> user_starts_of(const OrderedJson& messages,
                                    std::span<const int32_t> boundaries) {
  std::vector<int32_t> starts;
  for (size_t i = 0; i < std::min(messages.size(), boundaries.size()); ++i) {
    if (messages[i]["role"] == "user") starts.push_back(boundaries[i]);
  }
  return starts;
}

/// A tool's name is the client's text, so it is no markup.
void append_opening(ChatText& chat, const ModelText& model, std::string_view opening) {
  const size_t markup = std::min(opening.size(), call_opening(model.call_format(), "").size());
  model.append_answer(chat, opening.substr(0, markup));
  if (markup == opening.size()) return;
  chat.plain.push_back({chat.text.size(), chat.text.size() + opening.size() - markup});
  chat.text += opening.substr(markup);
}

/// What stands after the reasoning in the start of an answer.
std::string text_after_reasoning(const std::string& start) {
  if (!start.starts_with(kThinkOpens)) return start;
  const size_t close = start.find(kThinkCloses);
  if (close == std::string::npos) return "";
  return start.substr(
      std::min(start.find_first_not_of('\n', close + kThinkCloses.size()), start.size()));
}

/// The tools whose calls a grammar must hold, or that may stand beside those. None if no grammar
/// has to. The names of the former are added to `enforced`.
std::vector<ToolForm> tool_forms(const OrderedJson& tools, const Toolbox& toolbox,
                                 bool has_text_form, std::set<std::string>& enforced) {
  std::vector<ToolForm> forms;
  for (const OrderedJson& tool : tools) {
    const OrderedJson& function = function_of(tool);
    ToolForm& form = forms.emplace_back(ToolForm{function["name"]});
    if (toolbox.use != ToolUse::kRequired && !toolbox.strict.contains(form.name)) continue;
    enforced.insert(form.name);
    form.parameters = function.value("parameters", OrderedJson());
    if (form.parameters.is_null()) form.parameters = {{"properties", OrderedJson::object()}};
  }
  if (enforced.empty() && !has_text_form) forms.clear();
  return forms;
}

}  // namespace

struct Conversation::Rendered {
  ChatText chat;
  /// Where the prompt leaves the answer's thinking.
  Thinking thinking;
  /// The tools of which one must be called, or null.
  OrderedJson forced;
  /// The start of that call, if `chat` ends with it.
  std::string opening;
  /// The text of the assistant's that `chat` ends with, if the answer continues one.
  std::string begun;
};

ChatText Conversation::apply_template(const JsonFields& body, const ModelText& model) const {
  OrderedJson kwargs = OrderedJson::object();
  if (const std::optional<bool> wish = thinks ? thinks : model.defaults().thinks)
    kwargs["enable_thinking"] = *wish;
  if (body.object("chat_template_kwargs"); body.has("chat_template_kwargs"))
    kwargs.update(*body.find("chat_template_kwargs"));
  const ChatOptions options{.tools = &toolbox.tools,
                            .chat_template_kwargs = &kwargs,
                            .add_generation_prompt = adds_generation_prompt};
  if (!effort.empty() && !kwargs.contains("reasoning_effort")) {
    try {
      kwargs["reasoning_effort"] = effort;
      return model.render(messages_, options);
    } catch (const Error&) {
      // The template may know other levels than the client.
      kwargs.erase("reasoning_effort");
    }
  }
  return model.render(messages_, options);
}

Conversation::Rendered Conversation::render(const JsonFields& body, const ModelText& model) {
  complete(body, model);
  model.require_tokenizer();
  Rendered rendered{.forced = forced_tools(toolbox, model)};
  std::string start;
  std::string reasoning;
  if (const OrderedJson* begun = continues ? last_of("assistant") : nullptr) {
    if (!rendered.forced.empty() || begun->contains("tool_calls"))
      fail("the last message is the assistant's, and a tool call cannot continue it");
    start = begun->value("content", "");
    reasoning = begun->value("reasoning_content", "");
    messages_.erase(messages_.size() - 1);
  }
  for (OrderedJson& message : messages_) keep_mentions_of_thinking(message);

  rendered.chat = apply_template(body, model);
  attachments.mark_up(rendered.chat);
  rendered.thinking = thinking_after(rendered.chat);
  rendered.begun = text_after_reasoning(start);
  // A forced call follows a reasoning only if somebody has asked for one.
  const OrderedJson* setting = body.object("chat_template_kwargs").find("enable_thinking");
  const bool asks_for_reasoning =
      setting != nullptr ? *setting == true : thinks.value_or(model.defaults().thinks == true);
  if (!rendered.forced.empty() && (!asks_for_reasoning || rendered.thinking == Thinking::kOff))
    rendered.opening = forced_opening(rendered.forced, model);
  if (!start.empty() || !reasoning.empty() || !rendered.opening.empty())
    rendered.thinking = begin_answer(rendered.chat, model, reasoning, start);
  append_opening(rendered.chat, model, rendered.opening);
  return rendered;
}

TextRequest Conversation::request(const JsonFields& body, const ModelText& model,
                                  const FieldNames& names) && {
  OutputForm output{.text = read_text_form(body)};
  Rendered rendered = render(body, model);
  if (!toolbox.tools.empty() && !rendered.chat.has_tools) {
    warnings.push_back(
        {"tools_not_shown",
         "the model's chat template has no place for tools, so the model does not see them"});
  }
  Prompt prompt = model.encode_chat(std::move(rendered.chat), read_salt(body));
  std::vector<PlacedImage> images = attachments.expand(prompt, model);
  TextRequest read = read_generation(body, std::move(prompt), model, names);
  read.generation.images = std::move(images);
  if (!body.has("temperature")) {
    const Sampling usual = model.chat_sampling(rendered.thinking == Thinking::kOpen);
    const uint64_t seed = read.generation.sampling.seed;
    read.generation.sampling = with_fields(usual, body);
    read.generation.sampling.seed = seed;
  }
  read.warnings = std::move(warnings);
  if (is_only_counted) return read;
  read.opening = rendered.opening;
  read.user_starts = user_starts_of(messages_, read.generation.boundaries);
  read.form.thinking = output.thinking = rendered.thinking;

  const OrderedJson tools =
      rendered.forced.empty() ? toolbox.callable() : std::move(rendered.forced);
  if (!tools.empty() && toolbox.use == ToolUse::kNone) {
    read.generation.banned_token = model.require_tokenizer().find(
        model.call_format() == CallFormat::kLlama ? kPythonTag : kCallOpens);
  } else if (!tools.empty() && model.call_format() != CallFormat::kNone) {
    read.form.calls = output.calls = model.call_format();
    read.form.is_one_call = output.is_one_call = toolbox.is_one_call || !toolbox.required.empty();
    output.requires_call = toolbox.use == ToolUse::kRequired;
    std::set<std::string> enforced;
    output.tools = tool_forms(tools, toolbox, output.text.kind != TextForm::Kind::kFree, enforced);
    read.form.types = std::make_shared<ArgumentTypes>(argument_types_of(tools, enforced));
  }
  constrain(read, body, model, output, rendered.begun + rendered.opening);
  return read;
}

std::string Conversation::prompt_text(const JsonFields& body, const ModelText& model) && {
  return render(body, model).chat.text;
}

}  // namespace reprise
