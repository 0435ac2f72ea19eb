#include "tools/batch/batch.h"

#include <unistd.h>

#include "kernels/support/format.h"
#include "models/text/template/spelled_numbers.h"
#include "runtime/cache/disk/identity.h"
#include "runtime/support/files.h"
#include "runtime/support/hash.h"
#include "runtime/support/log.h"
#include "tools/output.h"

namespace reprise {
namespace {

/// Nothing for a pipe, which can be read only once.
std::optional<int64_t> count_lines(const std::string& path) {
  std::error_code ignored;
  if (path == "-" || !std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  int64_t count = 0;
  for (LineReader reader(path); reader.next();) ++count;
  return count;
}

}  // namespace

RequestBatch::RequestBatch(const std::string& requests, const std::filesystem::path& output)
    : requests_(requests), input_(requests) {
  if (!output.empty() && output != "-") file_.emplace(output);
}

bool RequestBatch::run(LineJobs& jobs, const Start& start,
                       const std::function<OrderedJson()>& settings) {
  // Answers that wait for a slow one before them must not fill the memory.
  constexpr int64_t kLinesPerSequence = 64;
  const OutputFile::Resumed resumed =
      file_ ? file_->resume(settings(), input_) : OutputFile::Resumed();
  written_ = resumed.lines;
  refused_ = resumed.refused;
  if (resumed.lines > 0) log_info(text("resuming after {} answers", grouped(resumed.lines)));
  if (refused_ > 0)
    log_warning(
        text("{} of them are refusals, whose lines are not tried again", grouped(refused_)));
  show_bar_if_watched();

  Session& session = jobs.model().session();
  const SessionStatistics& counts = session.statistics();
  const auto began = std::chrono::steady_clock::now();
  while (true) {
    while (session.pending() < session.parallel() &&
           std::ssize(pending_) < kLinesPerSequence * session.parallel()) {
      const std::optional<Line> line = input_.next(/*wait=*/session.pending() == 0);
      if (!line) break;
      submit(*line, jobs, start);
      write_finished();
    }
    if (session.pending() == 0) break;
    if (bar_) bar_->show(written_, counts.prompt_tokens + counts.generated_tokens);
    session.step();
    write_finished();
  }
  // A script that reads standard error finds only what has gone wrong there.
  const bool has_summary = bar_ || file_;
  bar_.reset();
  if (has_summary) log_summary(counts, resumed.lines, milliseconds_since(began) / 1000);
  return refused_ == 0;
}

void RequestBatch::show_bar_if_watched() {
  const bool is_typed = requests_ == "-" && isatty(STDIN_FILENO) != 0;
  if (isatty(STDERR_FILENO) != 0 && !is_typed) bar_.emplace(written_, count_lines(requests_));
}

void RequestBatch::submit(const Line& line, LineJobs& jobs, const Start& start) {
  Pending& pending = pending_.emplace_back(Pending{Envelope(line.number), hash_of_text(line.text)});
  try {
    OrderedJson body = parse_ordered_json(line.contents(), "");
    pending.envelope = Envelope(line.number, body);
    if (pending.envelope.is_openai()) {
      keep_spelling_in_batch_line(body, line.contents());
      const JsonFields fields(body, "");
      if (fields.string("method", "POST") != "POST") fields.refuse("method", "it must be POST");
      if (fields.object("body"); !fields.has("body")) fields.refuse("body", "it must be a request");
      const std::string url = fields.string("url");
      pending.job = jobs.call_route(url, std::move(body["body"]), pending.envelope.id());
    } else {
      keep_spelling_in_calls(body, line.contents());
      pending.job = start(std::move(body));
    }
    running_.push_back(&pending);
  } catch (const Error& error) {
    refuse(pending, error);
  }
}

void RequestBatch::refuse(Pending& pending, const Error& error) {
  const std::string message =
      text("line {}: {}", pending.envelope.number(), with_flags(error.what()));
  if (bar_) bar_->erase();
  print_error(message);
  pending.output = pending.envelope.around_refusal(message);
  pending.is_refusal = true;
}

void RequestBatch::write_finished() {
  std::erase_if(running_, [&](Pending* pending) {
    if (!pending->job.has_ended()) return false;
    try {
      pending->output = pending->envelope.around(std::exchange(pending->job, {}).answer());
    } catch (const Error& error) {
      refuse(*pending, error);
    }
    return true;
  });
  for (; !pending_.empty() && !pending_.front().output.empty(); pending_.pop_front()) {
    const Pending& first = pending_.front();
    if (file_) {
      file_->append(first.request_hash, first.output, first.is_refusal);
    } else {
      if (bar_ && isatty(STDOUT_FILENO) != 0) bar_->erase();
      print(first.output);
    }
    ++written_;
    refused_ += first.is_refusal ? 1 : 0;
  }
}

void RequestBatch::log_summary(const SessionStatistics& counts, int64_t resumed,
                               double seconds) const {
  log_info(
      text("{} lines answered, {} refused; {} in {:.1f} s, with {} prompt tokens ({} cached) "
           "and {} generated",
           grouped(written_ - refused_), grouped(refused_),
           resumed > 0 ? text("the last {}", grouped(written_ - resumed)) : "all", seconds,
           grouped(counts.prompt_tokens), grouped(counts.cached_tokens),
           grouped(counts.generated_tokens)));
}

OrderedJson batch_settings(const char* command, const EngineOptions& options, const LineJobs& jobs,
                           const std::filesystem::path& head) {
  const TextSession& model = jobs.model();
  const LoadedModel& loaded = model.session().model();
  const Sampling& usual = model.text().sampling();
  OrderedJson plans = OrderedJson::array();
  for (const LoweredPlan& plan : model.plans()) {
    plans.push_back({plan.name, plan.request});
    for (const LoweredOp& op : plan.ops) plans.push_back({op.piece.tokens, op.piece.text});
  }
  OrderedJson adapters = OrderedJson::array();
  for (const auto& module : options.lora_modules)
    adapters.push_back({module.first, hash_of_text(model.adapters()->find(module.first)->digest)});
  const std::optional<bool> thinks = model.text().defaults().thinks;
  OrderedJson settings = {
      {"journal", 1},
      {"command", command},
      {"defaults",
       as_text({jobs.defaults(), thinks ? OrderedJson(*thinks) : OrderedJson(), usual.temperature,
                usual.top_k, usual.top_p, usual.min_p, usual.repetition_penalty,
                usual.presence_penalty, usual.frequency_penalty, model.text().stop_tokens()})},
      // Without this option the context follows the free memory, which no two runs have alike.
      {"--context", options.context},
      {"--image-max-tokens", options.image_max_tokens},
      {"plans", hash_of_text(as_text(plans))},
      {"adapters", hash_of_text(as_text(adapters))},
      {"head", head.empty() ? 0 : hash_bytes(MappedFile(head).bytes())}};
  const ModelSources sources{loaded.folder, model.text().chat_template().identity(), loaded.stamps};
  for (const auto& [name, value] :
       disk::identity_of(loaded.program, *loaded.device, sources, nullptr))
    settings[name] = value;
  return settings;
}

}  // namespace reprise
