#pragma once

#include <deque>

#include "tools/batch/envelope.h"
#include "tools/batch/line_jobs.h"
#include "tools/batch/output_file.h"
#include "tools/batch/progress_bar.h"

namespace reprise {

/// Answers a file of requests, each line with one line and in their order.
class RequestBatch {
 public:
  /// Starts a line that is not in OpenAI's form.
  using Start = std::function<LineJob(OrderedJson)>;

  /// What is wrong with the files shows here, before a model is loaded. An empty `output` or "-" is
  /// standard output.
  RequestBatch(const std::string& requests, const std::filesystem::path& output);

  /// `settings` gives all that the answers depend on besides the requests. It is called only for an
  /// output file. Returns whether every line was answered.
  bool run(LineJobs& jobs, const Start& start, const std::function<OrderedJson()>& settings);

 private:
  struct Pending {
    Envelope envelope;
    uint64_t request_hash = 0;
    LineJob job;
    /// Empty until the job has ended.
    std::string output;
    bool is_refusal = false;
  };

  void submit(const Line& line, LineJobs& jobs, const Start& start);
  void refuse(Pending& pending, const Error& error);
  void write_finished();
  void show_bar_if_watched();
  void log_summary(const SessionStatistics& counts, int64_t resumed, double seconds) const;

  std::string requests_;
  LineReader input_;
  std::optional<OutputFile> file_;
  std::optional<ProgressBar> bar_;
  /// The lines that have not been written, in order, and those of them that have not ended.
  std::deque<Pending> pending_;
  std::vector<Pending*> running_;
  int64_t written_ = 0;
  int64_t refused_ = 0;
};

/// The `settings` of a batch on this model.
OrderedJson batch_settings(const char* command, const EngineOptions& options, const LineJobs& jobs,
                           const std::filesystem::path& head = {});

}  // namespace reprise
