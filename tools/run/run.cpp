#include <cstdio>
#include <deque>
#include <set>

#include <nlohmann/json.hpp>
#include <unistd.h>

#include "compiler/hooks.h"
#include "kernels/support/format.h"
#include "models/images/decoding.h"
#include "models/requests/answer.h"
#include "models/requests/base64.h"
#include "models/session/text_session.h"
#include "models/text/template/spelled_numbers.h"
#include "runtime/support/files.h"
#include "runtime/support/log.h"
#include "tools/commands.h"
#include "tools/line_reader.h"
#include "tools/output.h"
#include "tools/plan_dump.h"

namespace reprise {
namespace {

OrderedJson defaults_of(const RunCommand& command) {
  OrderedJson defaults = OrderedJson::object();
  const auto add = [&](const char* name, const auto& value) {
    if (value) defaults[name] = *value;
  };
  add("max_tokens", command.max_tokens);
  add("temperature", command.temperature);
  add("top_k", command.top_k);
  add("top_p", command.top_p);
  add("min_p", command.min_p);
  add("model", command.adapter);
  add("seed", command.seed);
  return defaults;
}

/// A part of a message's content for each file.
OrderedJson image_parts(std::span<const std::filesystem::path> paths) {
  OrderedJson parts = OrderedJson::array();
  for (const std::filesystem::path& path : paths) {
    const std::string file = read_text_file(path, kMaxImageBytes);
    within(path.string(), [&] { declared_size(file); });
    parts.push_back({{"type", "image"}, {"data", to_base64(file)}});
  }
  return parts;
}

void add_message(OrderedJson& messages, const char* role, const OrderedJson& content) {
  messages.push_back({{"role", role}, {"content", content}});
}

class Runner {
 public:
  explicit Runner(const RunCommand& command)
      : command_(command),
        defaults_(defaults_of(command)),
        model_(command.engine, std::nullopt, kCompiler),
        session_(model_.session()),
        dump_(dump_plans(session_, command.dump_plans)) {}

  /// Throws if a plan could not be dumped.
  void finish() {
    if (dump_) dump_->flush();
  }

  void answer_prompt(const std::string& prompt, OrderedJson parts) {
    if (command_.raw || (!model_.text().has_chat_template() && !command_.system && parts.empty())) {
      stream({{"prompt", prompt}});
      return;
    }
    OrderedJson messages = opening();
    parts.push_back(prompt);
    add_message(messages, "user", parts);
    stream({{"messages", messages}});
  }

  /// Returns whether every turn was answered.
  bool chat(LineReader& input) {
    OrderedJson messages = opening();
    bool all_answered = true;
    while (true) {
      if (isatty(STDIN_FILENO) != 0) std::fputs("> ", stderr);
      const std::optional<Line> line = input.next();
      if (!line) return all_answered;
      try {
        OrderedJson longer = messages;
        add_message(longer, "user", line->contents());
        const Answer answer = stream({{"messages", longer}});
        add_message_fields(longer.emplace_back(OrderedJson{{"role", "assistant"}}), answer);
        messages = std::move(longer);
      } catch (const Refusal& error) {
        print_error(with_flags(error.what()));
        all_answered = false;
      }
    }
  }

  /// Returns whether every line was answered.
  bool answer_lines(LineReader& input) {
    while (true) {
      while (session_.pending() < session_.parallel()) {
        const std::optional<Line> line = input.next(/*wait=*/session_.pending() == 0);
        if (!line) break;
        submit(*line);
        print_finished();
      }
      if (session_.pending() == 0) return all_answered_;
      session_.step();
      print_finished();
    }
  }

 private:
  /// A fault of one request, after which the session can go on.
  struct Refusal : Error {
    using Error::Error;
  };

  struct Pending {
    /// Empty until the request has ended.
    std::string output;
    Answer answer;
  };

  OrderedJson opening() const {
    OrderedJson messages = OrderedJson::array();
    if (command_.system) add_message(messages, "system", *command_.system);
    return messages;
  }

  /// The command's options stand in for the fields that `body` lacks.
  TextRequest read(OrderedJson body) const {
    const JsonFields fields(body, "");
    for (const auto& entry : defaults_.items()) {
      if (!fields.has(entry.key())) body[entry.key()] = entry.value();
    }
    return read_request(fields, model_.text());
  }

  void submit(TextRequest request, AnswerSink sink) {
    for (const Warning& warning : request.warnings) {
      if (logged_warnings_.insert(warning.code).second)
        log_warning(text("a request is served with the warning {}", warning.code));
    }
    session_.submit(with_answer_feed(std::move(request), model_.text(), std::move(sink)));
  }

  /// Prints the answer as it comes, and returns it.
  Answer stream(OrderedJson body) {
    Answer answer;
    try {
      submit(read(std::move(body)),
             {.on_update = [&](AnswerUpdate update) { answer.add(std::move(update)); },
              .on_raw_text = print});
    } catch (const Error& error) {
      throw Refusal(error.what());
    }
    session_.drain();
    const Generation& result = answer.ending->generation;
    if (result.finish_reason == FinishReason::kFailed) throw Refusal(result.error);
    print("\n");
    log_info(text("read {} tokens ({} cached) in {:.0f} ms, wrote {} in {:.0f} ms{}",
                  grouped(result.prompt_tokens), grouped(result.hit.position), result.prefill_ms,
                  grouped(std::ssize(result.tokens)), result.decode_ms,
                  result.finish_reason == FinishReason::kLength ? " (cut off at the limit)" : ""));
    return answer;
  }

  void submit(const Line& line) {
    Pending& pending = pending_.emplace_back();
    const auto refuse = [this, &pending, number = line.number](const std::string& cause) {
      pending.output = refused_line(number, cause);
      all_answered_ = false;
    };
    try {
      OrderedJson body = parse_ordered_json(line.contents(), "");
      keep_spelling_in_calls(body, line.contents());
      TextRequest request = read(std::move(body));
      const AnswerFields fields(request);
      submit(std::move(request), {[refuse, fields, &pending](AnswerUpdate update) {
               if (update.has_failed()) return refuse(update.ending->generation.error);
               pending.answer.add(std::move(update));
               if (pending.answer.ending)
                 pending.output = as_line(answer_json(std::move(pending.answer), fields));
             }});
    } catch (const Error& error) {
      refuse(error.what());
    }
  }

  void print_finished() {
    for (; !pending_.empty() && !pending_.front().output.empty(); pending_.pop_front()) {
      print(pending_.front().output);
    }
  }

  const RunCommand& command_;
  OrderedJson defaults_;
  TextSession model_;
  Session& session_;
  std::shared_ptr<PlanDump> dump_;
  /// The answers that have not been printed, in the order of their lines.
  std::deque<Pending> pending_;
  /// Each code is logged once, since a file may give it on every line.
  std::set<std::string> logged_warnings_;
  bool all_answered_ = true;
};

}  // namespace

int execute(const RunCommand& command) {
  // What is wrong with the input shows before the weights are fetched.
  if (command.prompt && command.prompt->empty()) fail("the prompt is empty");
  if (command.adapter && std::ranges::count(command.engine.lora_modules, *command.adapter,
                                            [](const auto& module) { return module.first; }) == 0)
    fail("--adapter is '{}', which --lora-modules does not name", printable(*command.adapter));
  OrderedJson images = image_parts(command.images);
  std::optional<LineReader> input;
  if (!command.prompt) {
    input.emplace(command.requests.value_or("-"),
                  command.requests ? LineReader::Holds::kJson : LineReader::Holds::kText);
  }

  Runner runner(command);
  bool all_answered = true;
  if (command.prompt) {
    runner.answer_prompt(*command.prompt, std::move(images));
  } else {
    all_answered = command.requests ? runner.answer_lines(*input) : runner.chat(*input);
  }
  runner.finish();
  return all_answered ? 0 : 1;
}

}  // namespace reprise
