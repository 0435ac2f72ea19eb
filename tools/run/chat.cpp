#include "tools/run/chat.h"

#include <cstdlib>

#include "kernels/support/format.h"
#include "models/images/decoding.h"
#include "models/requests/base64.h"
#include "runtime/support/files.h"
#include "runtime/support/log.h"
#include "tools/output.h"

namespace reprise {
namespace {

OrderedJson message_of(const char* role, OrderedJson content) {
  return {{"role", role}, {"content", std::move(content)}};
}

/// A terminal would obey the control characters in an answer, those of U+0080 to U+009F too.
std::string without_controls(std::string_view words) {
  std::string shown;
  for (const unsigned char c : words) {
    if (shown.ends_with('\xC2') && c < 0xA0) {
      shown.pop_back();
    } else if ((c >= ' ' && c != 0x7F) || c == '\n' || c == '\t') {
      shown += static_cast<char>(c);
    }
  }
  return shown;
}

class TerminalPrinter {
 public:
  void add(const Delta& delta) {
    const bool is_reasoning = delta.kind == Delta::Kind::kReasoning;
    if (is_reasoning != is_reasoning_) print(is_reasoning ? faint("Thinking\n") : "\n\n");
    is_reasoning_ = is_reasoning;
    std::string shown = without_controls(delta.text);
    if (!is_reasoning) return print(shown);
    // The bar sets it apart also where nothing is faint.
    std::string barred;
    for (const char c : shown) {
      if (std::exchange(starts_line_, c == '\n')) barred += "│ ";
      barred += c;
    }
    print(faint(barred));
  }

 private:
  static std::string faint(const std::string& words) {
    return std::getenv("NO_COLOR") != nullptr ? words : text("\033[2m{}\033[0m", words);
  }

  bool is_reasoning_ = false;
  bool starts_line_ = true;
};

}  // namespace

OrderedJson image_part(const std::filesystem::path& path) {
  const std::string file = read_text_file(path, kMaxImageBytes);
  within(path.string(), [&] { declared_size(file); });
  return {{"type", "image"}, {"data", to_base64(file)}};
}

Chat::Chat(LineJobs& jobs, const std::optional<std::string>& system, Style style)
    : jobs_(jobs), style_(style) {
  if (system) opening_.push_back(message_of("system", *system));
  clear();
}

void Chat::clear() { messages_ = opening_; }

void Chat::say(OrderedJson content) {
  OrderedJson longer = messages_;
  longer.push_back(message_of("user", std::move(content)));
  answer_last(std::move(longer));
}

bool Chat::retry() {
  if (messages_.size() == opening_.size()) return false;
  OrderedJson shorter = messages_;
  shorter.erase(shorter.size() - 1);
  answer_last(std::move(shorter));
  return true;
}

void Chat::complete(const std::string& prompt) { stream({{"prompt", prompt}}); }

void Chat::answer_last(OrderedJson messages) {
  OrderedJson body = {{"messages", messages}};
  if (thinks) body["enable_thinking"] = *thinks;
  const Answer answer = stream(std::move(body));
  add_message_fields(messages.emplace_back(OrderedJson{{"role", "assistant"}}), answer);
  messages_ = std::move(messages);
}

Answer Chat::stream(OrderedJson body) {
  Answer answer;
  TerminalPrinter terminal;
  AnswerSink sink{[&](AnswerUpdate update) {
    for (const Delta& delta : update.deltas) {
      if (style_ == Style::kTerminal) terminal.add(delta);
      if (style_ == Style::kAnswerOnly && delta.kind == Delta::Kind::kText) print(delta.text);
    }
    answer.add(std::move(update));
  }};
  if (style_ == Style::kRaw) sink.on_raw_text = print;
  Session& session = jobs_.model().session();
  JobId job = 0;
  try {
    job = session.submit(with_answer_feed(jobs_.read_generation(std::move(body)),
                                          jobs_.model().text(), std::move(sink)));
  } catch (const Error& error) {
    throw Refusal(error.what(), error.code());
  }
  for (; session.pending() > 0; session.step()) {
    if (stop != nullptr && *stop != 0) session.cancel(job);
  }
  if (!answer.ending) {
    print("\n");
    log_info("stopped");
    return answer;
  }
  const Generation& result = answer.ending->generation;
  if (result.finish_reason == FinishReason::kFailed) throw Refusal(result.error);
  print("\n");
  log_info(text("read {} tokens ({} cached) in {:.0f} ms, wrote {} in {:.0f} ms{}",
                grouped(result.prompt_tokens), grouped(result.hit.position), result.prefill_ms,
                grouped(std::ssize(result.tokens)), result.decode_ms,
                result.finish_reason == FinishReason::kLength ? " (cut off at the limit)" : ""));
  return answer;
}

}  // namespace reprise
