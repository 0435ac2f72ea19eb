#pragma once

#include "models/text/answer/stop_strings.h"
#include "tools/run/request.h"

namespace reprise {

/// The text of an answer as its tokens arrive, cut at the first stop string.
class AnswerText {
 public:
  /// Without a tokenizer the text stays empty.
  AnswerText(const std::optional<Tokenizer>& tokenizer, std::vector<std::string> stops);

  /// Returns false once a stop string has appeared.
  bool push(TokenId token);
  /// Adds what an unfinished character leaves.
  void finish();
  const std::string& text() const { return text_; }

 private:
  std::optional<IncrementalDecoder> decoder_;
  StopStrings stops_;
  std::string text_;
};

void add_hit_and_timings(OrderedJson& answer, const Generation& generation);

/// The line of JSON that answers `request`.
std::string answer_line(const GenerationRequest& request, const Generation& generation,
                        const std::string& answer);

}  // namespace reprise
