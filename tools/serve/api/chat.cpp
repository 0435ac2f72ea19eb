// OpenAI's /v1/chat/completions.

#include "kernels/support/format.h"
#include "tools/serve/api/chunked_reply.h"
#include "tools/serve/api/conversation.h"
#include "tools/serve/api/logprobs.h"

namespace reprise::serve {
namespace {

void add_message(Conversation& conversation, const JsonFields& message, const std::string& place) {
  const std::string role = message.string("role");
  if (!is_system_role(role) && role != "user" && role != "assistant" && role != "tool" &&
      role != "function")
    message.refuse("role", "it must be system, developer, user, assistant or tool");
  Content content{.is_system = is_system_role(role)};
  content.add(message.find("content"), place + ".content");
  OrderedJson& added = conversation.add(role == "function" ? "tool" : role, std::move(content));
  for (const char* name : {"name", "tool_call_id"}) {
    if (message.has(name)) added[name] = *message.find(name);
  }
  if (role != "assistant") return;
  // Routers and clients differ in its name.
  for (const char* name : {"reasoning", "reasoning_content"}) {
    if (const OrderedJson* reasoning = message.find(name); reasoning && reasoning->is_string())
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

Conversation conversation_of(const JsonFields& request) {
  if (!request.has("messages")) request.refuse("messages", "it must be a list of messages");
  if (!request.list("functions").empty()) request.refuse("functions", "give them as tools");
  for (const std::string& modality : request.strings("modalities")) {
    if (modality != "text") request.refuse("modalities", "only text is supported");
  }
  Conversation conversation;
  for (const auto& [message, place] : objects_in(request, "", "messages"))
    add_message(conversation, message, place);
  size_t index = 0;
  for (const auto& [tool, place] : objects_in(request, "", "tools")) {
    if (tool.string("type", "function") == "function")
      conversation.toolbox.add(request.list("tools")[index], place);
    if (tool.string("type", "") == "custom")
      tool.refuse("type", "custom tools work in /v1/responses");
    ++index;
  }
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

OrderedJson call_of(const Part& part) {
  return {{"id", "call_" + part.id},
          {"type", "function"},
          {"function", {{"name", part.tool}, {"arguments", part.text}}}};
}

class ChatReply final : public ChunkedReply {
 public:
  ChatReply(const JsonFields& request, const ServedModel& model,
            std::span<const Question> questions)
      : ChunkedReply({"chatcmpl-", "chat.completion", "chat.completion.chunk"}, request, model.name,
                     questions, static_cast<int32_t>(questions.size())),
        tokenizer_(model.text.tokenizer()),
        has_scores_(questions[0].wants_scores) {}

  void open() override {
    for (int32_t i = 0; i < std::ssize(choices_); ++i)
      send_chunk(i, {{"delta", {{"role", "assistant"}, {"content", ""}}}});
  }

 private:
  OrderedJson whole(int32_t index) const override {
    const Choice& choice = choices_[index];
    OrderedJson message = {{"role", "assistant"}, {"content", choice.joined(Delta::Kind::kText)}};
    if (const std::string reasoning = choice.joined(Delta::Kind::kReasoning); !reasoning.empty())
      message["reasoning_content"] = reasoning;
    for (const Part& part : choice.parts) {
      if (part.is_call()) message["tool_calls"].push_back(call_of(part));
    }
    if (choice.calls() > 0 && message["content"].get<std::string>().empty())
      message["content"] = nullptr;
    return {{"message", std::move(message)}, {"logprobs", logprobs_of(choice.scores)}};
  }

  OrderedJson nothing() const override { return {{"delta", OrderedJson::object()}}; }

  OrderedJson logprobs_of(std::span<const ScoredToken> scores) const {
    if (!has_scores_) return nullptr;
    return {{"content", logprob_entries(tokenizer_, scores)}};
  }

  void begin_part(const Choice& choice) override {
    if (!choice.parts.back().is_call()) return;
    OrderedJson& call = delta_["tool_calls"].emplace_back(call_of(choice.parts.back()));
    call["index"] = choice.calls() - 1;
  }

  void extend_part(const Choice& choice, const std::string& text) override {
    const Part& part = choice.parts.back();
    if (part.is_call() && !delta_.contains("tool_calls"))
      delta_["tool_calls"][0]["index"] = choice.calls() - 1;
    OrderedJson& field = part.is_call() ? delta_["tool_calls"].back()["function"]["arguments"]
                         : part.kind == Delta::Kind::kText ? delta_["content"]
                                                           : delta_["reasoning_content"];
    field = field.is_null() ? text : field.get<std::string>() + text;
  }

  void end_update(const Update& update) override {
    send_chunk(update.choice, {{"delta", std::exchange(delta_, OrderedJson::object())},
                               {"logprobs", logprobs_of(update.scores)}});
  }

  const std::optional<Tokenizer>& tokenizer_;
  bool has_scores_;
  /// Of the update in hand.
  OrderedJson delta_ = OrderedJson::object();
};

}  // namespace

std::vector<TokenId> tokens_of_chat(const JsonFields& request, const ServedModel& model) {
  Conversation conversation = conversation_of(request);
  conversation.is_only_counted = true;
  return std::move(conversation).question(request, model).generation.prompt;
}

ApiCall read_chat(const OrderedJson& body, const ServedModel& model) {
  const JsonFields request(body, "");
  const auto count = static_cast<int32_t>(request.integer("n", 1, kMaxChoices, 1));
  Question question = conversation_of(request).question(request, model);
  question.wants_scores = request.flag("logprobs") || question.generation.top_logprobs > 0;
  ApiCall call;
  add_choices(call, question, count, model.context);
  call.reply = std::make_unique<ChatReply>(request, model, call.questions);
  return call;
}

}  // namespace reprise::serve
