#pragma once

#include <csignal>

#include "models/requests/answer.h"
#include "tools/batch/line_jobs.h"

namespace reprise {

/// A conversation whose answers go to standard output as they come.
class Chat {
 public:
  enum class Style : uint8_t {
    /// All that the model writes, tags included.
    kRaw,
    /// No reasoning.
    kAnswerOnly,
    /// Reasoning stands apart, and control characters are not passed on.
    kTerminal,
  };

  /// A fault of one request, after which the chat can go on.
  struct Refusal : Error {
    using Error::Error;
  };

  Chat(LineJobs& jobs, const std::optional<std::string>& system, Style style);

  /// Answers a user's message, and adds both to the conversation. A Refusal adds neither.
  void say(OrderedJson content);
  /// Answers the last message again. Returns false if there is none.
  bool retry();
  void clear();
  /// Continues a prompt without the chat template.
  void complete(const std::string& prompt);

  /// Unless it is set, the template decides.
  std::optional<bool> thinks;
  /// An answer stops once this is not 0, and counts as far as it came.
  const volatile std::sig_atomic_t* stop = nullptr;

 private:
  void answer_last(OrderedJson messages);
  Answer stream(OrderedJson body);

  LineJobs& jobs_;
  Style style_;
  OrderedJson opening_ = OrderedJson::array();
  OrderedJson messages_;
};

/// A part of a message's content. Refuses a file that is no image.
OrderedJson image_part(const std::filesystem::path& path);

}  // namespace reprise
