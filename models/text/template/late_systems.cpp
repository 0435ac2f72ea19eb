// The message is rendered as a user's that only wraps a tool's result, which templates do not take
// for a new request. Then the wrapping is cut out, and the role's name replaced.

#include "models/text/template/late_systems.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "kernels/support/error.h"

namespace reprise {
namespace {

constexpr std::string_view kOpens = "<tool_response>";
constexpr std::string_view kCloses = "</tool_response>";

struct Edit {
  size_t begin;
  size_t end;
  std::string_view replacement;
};

bool is_system(const OrderedJson& message) {
  return message.contains("role") && message["role"] == "system" && message.contains("content") &&
         message["content"].is_string();
}

OrderedJson disguised(std::string_view content) {
  constexpr std::string_view kSpaces = " \t\r\n";
  content.remove_prefix(std::min(content.find_first_not_of(kSpaces), content.size()));
  content = content.substr(0, content.find_last_not_of(kSpaces) + 1);
  return {{"role", "user"}, {"content", std::string(kOpens).append(content).append(kCloses)}};
}

std::vector<Edit> unmasking(const RenderedChat& chat, const OrderedJson& messages) {
  std::vector<Edit> edits;
  const std::string_view text = chat.text;
  for (const auto& [begin, end, index] : chat.message_text) {
    const std::string_view content = text.substr(begin, end - begin);
    if (index == 0 || !is_system(messages[index]) || !content.starts_with(kOpens) ||
        !content.ends_with(kCloses)) {
      continue;
    }
    const size_t start = std::min(chat.message_starts[index], begin);
    const size_t role = text.substr(start, begin - start).rfind("user");
    if (role != std::string_view::npos) edits.push_back({start + role, start + role + 4, "system"});
    edits.push_back({begin, begin + kOpens.size()});
    edits.push_back({end - kCloses.size(), end});
  }
  return edits;
}

/// The edits ascend, and no offset lies inside one.
void apply_edits(const std::vector<Edit>& edits, RenderedChat& chat) {
  std::string text;
  std::vector<size_t> new_ends;
  size_t done = 0;
  for (const Edit& edit : edits) {
    text.append(chat.text, done, edit.begin - done).append(edit.replacement);
    new_ends.push_back(text.size());
    done = edit.end;
  }
  chat.text = text.append(chat.text, done);
  const auto move = [&](size_t& offset) {
    const size_t passed = std::ranges::upper_bound(edits, offset, {}, &Edit::end) - edits.begin();
    if (passed > 0) offset = offset - edits[passed - 1].end + new_ends[passed - 1];
  };
  std::ranges::for_each(chat.message_starts, move);
  move(chat.generation_prompt_start);
  for (auto* spans : {&chat.message_text, &chat.tool_text}) {
    for (SourceSpan& span : *spans) {
      move(span.begin);
      move(span.end);
    }
  }
}

}  // namespace

LateSystems::LateSystems(ChatTemplate chat_template) : template_(std::move(chat_template)) {
  OrderedJson probe;
  for (const char* role : {"user", "assistant", "system", "user"})
    probe.push_back({{"role", role}, {"content", "Hello"}});
  try {
    const std::vector<SourceSpan> spans = template_.render(probe).message_text;
    renders_in_place_ = std::ranges::is_sorted(spans, {}, &SourceSpan::index) &&
                        std::ranges::count(spans, 2, &SourceSpan::index) > 0;
  } catch (const Error&) {
    renders_in_place_ = false;
  }
}

RenderedChat LateSystems::render(const OrderedJson& messages, const ChatOptions& options) const {
  if (renders_in_place_ || !messages.is_array() || messages.empty() ||
      std::none_of(messages.begin() + 1, messages.end(), is_system)) {
    return template_.render(messages, options);
  }
  OrderedJson masked = messages;
  for (size_t i = 1; i < masked.size(); ++i) {
    if (is_system(masked[i])) masked[i] = disguised(masked[i]["content"].get<std::string>());
  }
  RenderedChat chat = template_.render(masked, options);
  apply_edits(unmasking(chat, messages), chat);
  return chat;
}

}  // namespace reprise
