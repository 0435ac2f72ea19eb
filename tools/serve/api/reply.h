#pragma once

#include "runtime/support/json_fields.h"
#include "tools/serve/job.h"

namespace reprise::serve {

/// A stretch of reasoning or of text, or one call.
struct Part {
  Delta::Kind kind;
  /// For a call, its arguments.
  std::string text;
  std::string tool;
  /// Random letters, for the ids that an API gives it.
  std::string id;

  bool is_call() const { return kind == Delta::Kind::kCall; }
};

/// One answer so far.
struct Choice {
  bool has_started = false;
  int32_t prompt_tokens = 0;
  int32_t cached_tokens = 0;
  std::vector<Part> parts;
  std::vector<ScoredToken> prompt_scores;
  std::vector<ScoredToken> scores;
  std::optional<Ending> ending;

  std::string joined(Delta::Kind kind) const;
  int64_t calls() const;
  bool is_cut_off() const { return ending->generation.finish_reason == FinishReason::kLength; }
};

struct Usage {
  int64_t prompt = 0;
  int64_t cached = 0;
  int64_t generated = 0;
  int64_t reasoning = 0;
};

/// Gathers a request's answers, and words them in one API's form: as a body, or as server-sent
/// events. Both come from the same parts, so they always agree.
class Reply {
 public:
  virtual ~Reply() = default;

  bool streams() const { return streams_; }
  void absorb(Update update);
  bool is_complete() const { return ended_ == choices_.size(); }
  /// A prompt counts once, however many answers it has.
  Usage usage() const;
  virtual OrderedJson body() const = 0;

  // These add to the events.
  virtual void open() {}
  virtual void keep_alive() = 0;
  virtual void close() = 0;
  virtual void abort(const StatusError& error) = 0;
  std::string take_events() { return std::exchange(events_, {}); }
  /// Whether its clients look for a prompt that is too long in the stream, not in the status.
  virtual bool refuses_in_stream() const { return false; }

 protected:
  /// `questions` has `per_prompt` for each prompt in turn.
  Reply(const JsonFields& request, const std::string& served_name,
        std::span<const Question> questions, int32_t per_prompt = 1);

  // Called only for a stream. A part is the last of its choice.
  virtual void begin_choice(int32_t) {}
  virtual void begin_part(const Choice&) {}
  virtual void extend_part(const Choice&, const std::string& /*text*/) {}
  virtual void end_part(const Choice&) {}
  /// `update` has been added to its choice, and has kept only its scores.
  virtual void end_update(const Update&) {}

  void send(const OrderedJson& data);
  /// Named after the data's type.
  void send_named(const OrderedJson& data);
  void send_done() { events_ += "data: [DONE]\n\n"; }
  /// Reprise's own fields: the hash of the logits, the seed, the hit and the timings.
  void add_details(OrderedJson& object, const Choice& choice) const;

  std::vector<Choice> choices_;
  std::string id_;
  std::string model_;
  int64_t created_;

 private:
  void add(Choice& choice, const Delta& delta);

  bool streams_;
  int32_t per_prompt_;
  std::optional<uint64_t> seed_;
  size_t ended_ = 0;
  std::string events_;
};

/// In a form that is both OpenAI's and Anthropic's.
OrderedJson error_body(const StatusError& error);

}  // namespace reprise::serve
