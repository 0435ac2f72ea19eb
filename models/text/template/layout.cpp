#include "models/text/template/layout.h"

#include <algorithm>

#include "models/text/template/jinja/limits.h"

namespace reprise {

void Layout::wrote(const jinja::Text& output, size_t begin, jinja::Source subject) {
  if (statement_starts_.empty() || begin > statement_starts_.back()) {
    statement_starts_.push_back(begin);
  }
  const auto end = output.spans().end();
  const auto first = std::find_if(output.span_after(begin), end, [&](const auto& span) {
    jinja::Budget::step();
    return span.source < std::ssize(clues_);
  });
  if (first != end) {
    size_t& enclosing = clues_[first->source].enclosing;
    enclosing = std::min(enclosing, begin);
  }
  if (subject == jinja::kNoSource) return;
  Clues& clues = clues_[subject];
  jinja::Budget::step(end - first);
  if (std::any_of(first, end, [&](const auto& span) { return span.source == subject; })) {
    clues.own_iteration = std::min(clues.own_iteration, begin);
  } else {
    clues.other_iteration = begin;
  }
}

// If the prompt takes the place of something, such as an end token, the two may begin alike. It
// then starts with the statement that wrote the first byte to differ.
size_t Layout::prompt_start(std::string_view output, std::string_view without_prompt) const {
  const size_t common = std::ranges::mismatch(output, without_prompt).in1 - output.begin();
  if (common == without_prompt.size() || common == output.size()) return common;
  return *(std::ranges::upper_bound(statement_starts_, common) - 1);
}

std::vector<size_t> Layout::message_starts(const RenderedChat& chat) const {
  std::vector<size_t> starts(clues_.size(), kUnknown);
  for (const SourceSpan& span : chat.message_text) {
    starts[span.index] = std::min({starts[span.index], span.begin, clues_[span.index].enclosing});
  }
  // Outside a loop, the first message is the system prompt, and what precedes it is its header.
  if (starts[0] != kUnknown || clues_[0].other_iteration == kUnknown) starts[0] = 0;

  size_t previous = 0;
  for (size_t i = 0; i < starts.size(); ++i) {
    if (clues_[i].own_iteration != kUnknown) starts[i] = clues_[i].own_iteration;
    if (starts[i] == kUnknown) starts[i] = clues_[i].other_iteration;
    if (starts[i] < previous) starts[i] = kUnknown;
    if (starts[i] != kUnknown) previous = starts[i];
  }
  size_t next = chat.generation_prompt_start;
  for (size_t i = starts.size(); i-- > 0;) next = starts[i] = std::min(starts[i], next);
  return starts;
}

RenderedChat Layout::describe(const jinja::Text& output, std::string_view without_prompt) const {
  RenderedChat chat{.text = std::string(output.view())};
  for (const auto& [begin, end, source] : output.spans()) {
    const auto index = static_cast<size_t>(source);
    if (index < clues_.size()) {
      chat.message_text.push_back({begin, end, index});
    } else {
      chat.tool_text.push_back({begin, end, index - clues_.size()});
    }
  }
  const size_t text_end = chat.message_text.empty() ? 0 : chat.message_text.back().end;
  chat.generation_prompt_start = std::max(prompt_start(chat.text, without_prompt), text_end);
  chat.message_starts = message_starts(chat);
  return chat;
}

}  // namespace reprise
