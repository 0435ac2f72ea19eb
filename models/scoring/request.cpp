#include "models/scoring/request.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/requests/attachments.h"
#include "models/requests/content.h"
#include "models/requests/salt.h"
#include "models/requests/turns.h"
#include "models/scoring/generating_plan.h"
#include "runtime/support/work_meter.h"

namespace reprise {
namespace {

// Two noncharacters stand round a hole's name while the chat template runs.
constexpr std::string_view kHoleOpens = "\xEF\xB7\x90";
constexpr std::string_view kHoleCloses = "\xEF\xB7\x91";

bool is_id_list(const OrderedJson& value) {
  return value.is_array() && (value.empty() || value.front().is_number());
}

Piece piece_of(const OrderedJson& value, const std::string& place) {
  if (value.is_string()) return Piece::of(value.get<std::string>());
  if (is_id_list(value)) return Piece::of(token_ids_of(value, place));
  if (!value.contains("hole")) refuse_value(place, value, "it must be text or a list of token ids");
  return {.kind = Piece::Kind::kHole, .text = JsonFields(value, place + ".").string("hole")};
}

/// Returns whether there was any hole.
bool mark_holes(OrderedJson& messages) {
  bool any = false;
  for (OrderedJson& message : messages) {
    if (!message.contains("content")) continue;
    OrderedJson& content = message["content"];
    if (content.contains("hole")) content = OrderedJson::array({content});
    for (size_t i = 0; content.is_array() && i < content.size(); ++i) {
      OrderedJson& part = content[i];
      if (part.contains("hole")) {
        part = text("{}{}{}", kHoleOpens, JsonFields(part, "").string("hole"), kHoleCloses);
        any = true;
      }
      if (part.is_string()) part = {{"type", "text"}, {"text", part}};
    }
  }
  return any;
}

void name_developer_system(OrderedJson& messages) {
  if (!messages.is_array()) return;
  for (OrderedJson& message : messages) {
    if (message.contains("role") && message["role"] == "developer") message["role"] = "system";
  }
}

/// The first few bytes of a text that a template would print unchanged, even trimmed or as JSON.
std::string_view start_of(std::string_view words) {
  constexpr size_t kMostBytes = 32;
  words.remove_prefix(std::min(words.find_first_not_of(" \t\r\n"), words.size()));
  words = words.substr(0, std::min(words.find_first_of("\t\r\n\"\\"), kMostBytes));
  return words.substr(0, words.find_last_not_of(' ') + 1);
}

// A reranker's template has roles of its own, such as "query". Others pass over a role that they do
// not know, which the first such message shows.
void refuse_dropped_role(const OrderedJson& messages, std::string_view prompt) {
  for (const OrderedJson& message : messages) {
    const JsonFields fields(message, "");
    const OrderedJson* role = fields.find("role");
    const OrderedJson* content = fields.find("content");
    if (role == nullptr || content == nullptr || *role == "system" || *role == "user" ||
        *role == "assistant" || *role == "tool")
      continue;
    Content own;
    own.add(content, "content");
    if (prompt.find(start_of(own.text)) == std::string_view::npos)
      refuse_value("a message's role", *role, "the chat template has no place for it");
    return;
  }
}

Piece slice_of(const ChatText& chat, size_t begin, size_t end) {
  Piece piece = Piece::of(chat.text.substr(begin, end - begin));
  WorkMeter::step(chat.plain.size());
  for (const EncodeOptions::Range& range : chat.plain) {
    if (range.end <= begin || range.begin >= end) continue;
    for (const size_t edge : {range.begin, range.end}) {
      piece.plain.push_back(static_cast<int64_t>(std::clamp(edge, begin, end) - begin));
    }
  }
  return piece;
}

class RequestReader {
 public:
  RequestReader(const ModelText& model, std::vector<PlacedImage>* images)
      : model_(model), images_(images) {}

  Plan read(const OrderedJson& body, bool is_to_generate) && {
    const JsonFields fields(body, "");
    const OrderedJson* prompt = fields.find("prompt");
    if (prompt != nullptr && fields.has("messages"))
      fail("give either prompt or messages, not both");
    if (prompt == nullptr && !fields.has("messages"))
      fail("the request has neither prompt nor messages");
    int32_t node = kNoNode;
    if (prompt == nullptr) {
      node = add_chat(fields, is_to_generate);
    } else {
      if (starts_with_text(*prompt) && model_.tokenizer()) {
        const std::span<const TokenId> leading = model_.tokenizer()->leading_ids();
        node = plan_.add(node, Piece::of(std::vector(leading.begin(), leading.end())));
      }
      node = add_pieces(node, *prompt, "prompt");
    }
    if (is_to_generate) {
      add_result({kAnswerResult, PlanResult::Kind::kHidden, node});
    } else {
      add_branches(fields, "", node, 0);
    }
    return std::move(plan_);
  }

 private:
  static bool starts_with_text(const OrderedJson& value) {
    return !is_id_list(value) && !(value.is_array() && is_id_list(value.front()));
  }

  int32_t add_pieces(int32_t node, const OrderedJson& value, const std::string& place) {
    if (!value.is_array() || is_id_list(value)) return plan_.add(node, piece_of(value, place));
    for (size_t i = 0; i < value.size(); ++i)
      node = plan_.add(node, piece_of(value[i], text("{}[{}]", place, i)));
    return node;
  }

  int32_t add_chat(const JsonFields& fields, bool may_think) {
    OrderedJson kwargs = OrderedJson::object();
    if (!may_think) kwargs["enable_thinking"] = false;
    if (fields.object("chat_template_kwargs"); fields.has("chat_template_kwargs")) {
      kwargs.update(*fields.find("chat_template_kwargs"));
    }
    OrderedJson messages = *fields.find("messages");
    if (images_ != nullptr && model_.extras().images) attach_images(fields, messages);
    const bool has_holes = messages.is_array() && mark_holes(messages);
    if (has_holes && !attachments_.empty()) fail("messages with holes cannot have images");
    name_developer_system(messages);
    arrange_turns(messages);
    ChatText chat =
        model_.render(messages, {.tools = fields.find("tools"), .chat_template_kwargs = &kwargs});
    refuse_dropped_role(messages, chat.text);
    if (!attachments_.empty()) return add_with_images(std::move(chat));
    int32_t node = kNoNode;
    size_t done = 0;
    while (has_holes) {
      const size_t opens = chat.text.find(kHoleOpens, done);
      const size_t closes = chat.text.find(kHoleCloses, opens);
      if (closes == std::string::npos) break;
      const size_t name = opens + kHoleOpens.size();
      node = plan_.add(node, slice_of(chat, done, opens));
      node = plan_.add(node, {.kind = Piece::Kind::kHole,
                              .text = chat.text.substr(name, closes - name),
                              .plain = {0, 0}});
      done = closes + kHoleCloses.size();
    }
    return plan_.add(node, slice_of(chat, done, chat.text.size()));
  }

  /// A score has no later turn to stay usable for, so every image must be read.
  void attach_images(const JsonFields& fields, OrderedJson& messages) {
    std::string placeholders;
    const std::span<const OrderedJson> given = fields.list("messages");
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i].contains("content") || !given[i]["content"].is_array()) continue;
      for (size_t j = 0; j < given[i]["content"].size(); ++j) {
        const OrderedJson& part = given[i]["content"][j];
        if (!part.contains("type") || !part["type"].is_string() || part["type"] == "text") continue;
        const std::string own =
            attachments_.add(part, part["type"], text("messages[{}].content[{}]", i, j));
        messages[i]["content"][j] = {{"type", "text"}, {"text", own}};
        placeholders += own;
      }
    }
    attachments_.read(model_, read_salt(fields), /*decodes=*/true);
    attachments_.leave_out_unread(placeholders, /*refuses=*/true);
  }

  /// The text after the last image stays open, for its candidates to join.
  int32_t add_with_images(ChatText chat) {
    attachments_.mark_up(chat);
    const size_t last = chat.text.rfind(text("{}{}", kImageTokens[1], kImageTokens[2]));
    const size_t cut =
        last == std::string::npos ? 0 : last + kImageTokens[1].size() + kImageTokens[2].size();
    const Piece rest = slice_of(chat, cut, chat.text.size());
    std::erase_if(chat.plain,
                  [&](const EncodeOptions::Range& range) { return range.begin >= cut; });
    for (EncodeOptions::Range& range : chat.plain) range.end = std::min(range.end, cut);
    Prompt prompt = model_.encode_chat({chat.text.substr(0, cut), std::move(chat.plain)});
    *images_ = attachments_.expand(prompt, model_);
    return plan_.add(plan_.add(kNoNode, Piece::of(std::move(prompt.tokens))), rest);
  }

  void add_branches(const JsonFields& fields, const std::string& place, int32_t node,
                    int32_t depth) {
    const size_t results_before = plan_.results.size();
    for (const OrderedJson& candidate : fields.list("candidates")) {
      const std::string name =
          text("{}candidates[{}]", place, plan_.results.size() - results_before);
      add_result({name, PlanResult::Kind::kLogprobs, add_pieces(node, candidate, name), node});
    }
    if (!fields.list("labels").empty()) {
      add_result(
          {place + "labels", PlanResult::Kind::kLabels, node, kNoNode, labels_of(fields, place)});
    }
    for (const char* name : {"hidden", "head"}) {
      if (fields.flag(name)) add_result({place + name, PlanResult::Kind::kHidden, node});
    }
    const std::span<const OrderedJson> questions = fields.list("questions");
    for (size_t i = 0; i < questions.size(); ++i) {
      check_limit("levels of questions", depth + 1, kMaxQuestionDepth);
      const std::string inner = text("{}questions[{}].", place, i);
      if (!questions[i].is_object())
        refuse_value(inner.substr(0, inner.size() - 1), questions[i], "it must be an object");
      const JsonFields question(questions[i], inner);
      if (!question.has("prompt"))
        question.refuse("prompt", "it must be text or a list of token ids");
      add_branches(question, inner, add_pieces(node, *question.find("prompt"), inner + "prompt"),
                   depth + 1);
    }
    if (plan_.results.size() == results_before) {
      fields.refuse("candidates", "give candidates, questions, labels, hidden or head");
    }
  }

  std::vector<TokenId> labels_of(const JsonFields& fields, const std::string& place) const {
    std::vector<TokenId> labels;
    for (const OrderedJson& label : fields.list("labels")) {
      const std::string name = text("{}labels[{}]", place, labels.size());
      const std::vector<TokenId> ids =
          label.is_string() ? model_.require_tokenizer().encode(label.get<std::string>())
                            : token_ids_of(label, name);
      if (ids.size() != 1)
        refuse_value(name, label,
                     text("a label is one token, not {}; make it a candidate", ids.size()));
      labels.push_back(ids[0]);
    }
    return labels;
  }

  void add_result(PlanResult result) {
    plan_.results.push_back(std::move(result));
    check_limit("leaves", std::ssize(plan_.results), plan_limits::kResults);
  }

  const ModelText& model_;
  std::vector<PlacedImage>* images_;
  Attachments attachments_;
  Plan plan_;
};

}  // namespace

Plan plan_of_request(const OrderedJson& body, const ModelText& model,
                     std::vector<PlacedImage>* images) {
  return RequestReader(model, images).read(body, /*is_to_generate=*/false);
}

Plan plan_of_file(const OrderedJson& body, const ModelText& model) {
  const JsonFields fields(body, "");
  const bool scores =
      std::ranges::any_of(std::array{"candidates", "questions", "labels", "hidden", "head"},
                          [&](const char* name) { return fields.has(name); });
  return RequestReader(model, nullptr).read(body, !scores);
}

std::map<std::string, Piece> read_holes(const JsonFields& fields) {
  std::map<std::string, Piece> values;
  if (fields.object("holes"); !fields.has("holes")) return values;
  for (const auto& entry : fields.find("holes")->items()) {
    const std::string place = "holes." + printable(entry.key());
    if (entry.value().is_object())
      refuse_value(place, entry.value(), "it must be text or a list of token ids");
    if (!entry.value().is_null()) values[entry.key()] = piece_of(entry.value(), place);
  }
  return values;
}

TokenizerSource tokenizer_of(const ModelText& model) {
  return [&model]() -> const Tokenizer& { return model.require_tokenizer(); };
}

}  // namespace reprise
