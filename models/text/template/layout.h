#pragma once

#include <string_view>
#include <vector>

#include "models/text/template/chat_template.h"
#include "models/text/template/jinja/render.h"

namespace reprise {

/// Watches one rendering and works out where its parts lie. Templates do not declare where a
/// message starts, so that is read from the way in which they wrote it.
class Layout final : public jinja::Observer {
 public:
  /// Sources from `message_count` on are tools.
  explicit Layout(size_t message_count) : clues_(message_count) {}

  void wrote(const jinja::Text& output, size_t begin, jinja::Source subject) override;

  /// `without_prompt` is the same conversation's output without a generation prompt.
  RenderedChat describe(const jinja::Text& output, std::string_view without_prompt) const;

 private:
  static constexpr size_t kUnknown = SIZE_MAX;

  // Offsets at which a message may start, the most telling first.
  struct Clues {
    size_t own_iteration = kUnknown;  // A loop's turn over the message that wrote its text.
    size_t enclosing = kUnknown;      // The outermost statement whose first text is the message's.
    size_t other_iteration = kUnknown;  // A turn over the message that wrote only markup.
  };

  size_t prompt_start(std::string_view output, std::string_view without_prompt) const;
  std::vector<size_t> message_starts(const RenderedChat& chat) const;

  std::vector<Clues> clues_;
  std::vector<size_t> statement_starts_;  // Of the innermost statements, ascending.
};

}  // namespace reprise
