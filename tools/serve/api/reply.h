#pragma once

#include <span>
#include <utility>

#include "models/requests/answer.h"
#include "tools/serve/http/status_error.h"

namespace reprise::serve {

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
  /// Makes its ids from `id` and gives it no date, so that a batch's output is the same in each
  /// run.
  void pin(std::string id);
  void absorb(AnswerUpdate update);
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
  /// Each of the `sequences` has `per_prompt` answers.
  Reply(const JsonFields& request, const std::string& served_name,
        std::span<const TextRequest> sequences, int32_t per_prompt = 1);

  // Called only for a stream. A part is the last of its choice.
  virtual void begin_choice(int32_t) {}
  virtual void begin_part(const Answer&) {}
  virtual void extend_part(const Answer&, const std::string& /*text*/) {}
  virtual void end_part(const Answer&) {}
  /// `update` has been added to its choice; only its `choice` and `scores` are still whole.
  virtual void end_update(const AnswerUpdate&) {}

  void send(const OrderedJson& data);
  /// Sends an event that is named after the data's type.
  void send_named(const OrderedJson& data);
  void send_done() { events_ += "data: [DONE]\n\n"; }
  /// Reprise's own fields: the hash of the logits, the seed, the hit and the timings.
  void add_details(OrderedJson& object, const Answer& choice) const;

  std::vector<Answer> choices_;
  std::string id_;
  std::string model_;
  int64_t created_;
  std::vector<Warning> warnings_;

 private:
  void add(int32_t index, const Delta& delta);

  bool streams_;
  bool is_pinned_ = false;
  int32_t per_prompt_;
  /// For each choice, whether its first update has come.
  std::vector<bool> has_started_;
  std::optional<uint64_t> seed_;
  size_t ended_ = 0;
  std::string events_;
};

/// A call's arguments as an object, which is empty if they are not whole.
OrderedJson arguments_of(const Part& call);

/// An error in a form that is both OpenAI's and Anthropic's.
OrderedJson error_body(const StatusError& error);

}  // namespace reprise::serve
