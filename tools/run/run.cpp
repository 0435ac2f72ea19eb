#include <boost/algorithm/string/replace.hpp>
#include <unistd.h>

#include "compiler/hooks.h"
#include "kernels/support/format.h"
#include "runtime/support/files.h"
#include "tools/batch/batch.h"
#include "tools/commands.h"
#include "tools/output.h"
#include "tools/plan_dump.h"
#include "tools/run/terminal_chat.h"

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

/// What is piped in comes first, so that other questions about it find it in the cache.
std::optional<std::string> single_message(const RunCommand& command) {
  if (!command.message || isatty(STDIN_FILENO) != 0)
    return command.message ? command.message : command.prompt;
  std::string piped(without_byte_order_mark(read_standard_input(kMaxLineBytes)));
  if (is_utf16(piped)) fail("standard input is UTF-16; save it as UTF-8");
  boost::replace_all(piped, "\r\n", "\n");
  piped.erase(piped.find_last_not_of(" \t\n") + 1);
  return piped + (piped.empty() || command.message->empty() ? "" : "\n\n") + *command.message;
}

Chat::Style style_of(const RunCommand& command) {
  if (command.prompt || command.raw || (!command.message && isatty(STDIN_FILENO) == 0))
    return Chat::Style::kRaw;
  if (isatty(STDOUT_FILENO) != 0) return Chat::Style::kTerminal;
  return command.shows_thinking ? Chat::Style::kRaw : Chat::Style::kAnswerOnly;
}

/// Returns whether every line was answered.
bool chat_by_lines(Chat& chat) {
  bool all_answered = true;
  LineReader input("-", LineReader::Holds::kText);
  while (const std::optional<Line> line = input.next()) {
    try {
      chat.say(line->contents());
    } catch (const Chat::Refusal& error) {
      print_error(with_flags(error.what()));
      all_answered = false;
    }
  }
  return all_answered;
}

}  // namespace

int execute(const RunCommand& command) {
  // What is wrong with the input shows before the weights are fetched.
  const std::optional<std::string> message = single_message(command);
  if (message && message->empty()) fail("the prompt is empty");
  if (command.adapter && std::ranges::count(command.engine.lora_modules, *command.adapter,
                                            [](const auto& module) { return module.first; }) == 0)
    fail("--adapter is '{}', which --lora-modules does not name", printable(*command.adapter));
  OrderedJson parts = OrderedJson::array();
  for (const std::filesystem::path& path : command.images) parts.push_back(image_part(path));
  std::optional<RequestBatch> batch;
  if (command.requests) batch.emplace(*command.requests, command.output);

  TextSession model(command.engine, ScoringFiles{.plans = command.plans, .is_wide = false},
                    kCompiler);
  if (command.thinks) model.text().set_defaults({.thinks = command.thinks});
  const std::shared_ptr<PlanDump> dump = dump_plans(model.session(), command.dump_plans);
  LineJobs jobs(model, command.engine.model, defaults_of(command));
  Chat chat(jobs, command.system, style_of(command));
  chat.thinks = command.thinks;
  bool all_answered = true;
  if (batch) {
    all_answered = batch->run(
        jobs, [&](OrderedJson body) { return jobs.generate(std::move(body)); },
        [&] { return batch_settings("run", command.engine, jobs); });
  } else if (!message && isatty(STDIN_FILENO) != 0) {
    chat_in_terminal(chat, model.text().extras().images != nullptr);
  } else if (!message) {
    all_answered = chat_by_lines(chat);
  } else if (command.raw ||
             (!model.text().has_chat_template() && !command.system && parts.empty())) {
    chat.complete(*message);
  } else {
    parts.push_back(*message);
    chat.say(std::move(parts));
  }
  if (dump) dump->flush();
  return all_answered ? 0 : 1;
}

}  // namespace reprise
