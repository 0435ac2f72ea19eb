#include "models/text/answer/answer_parser.h"

namespace reprise {

AnswerParser::AnswerParser(AnswerForm form)
    : state_(form.thinking == Thinking::kOpen      ? State::kReasoning
             : form.thinking == Thinking::kAllowed ? State::kStart
                                                   : State::kText),
      drops_spaces_(form.thinking == Thinking::kOpen),
      is_one_call_(form.is_one_call),
      stops_(std::move(form.stops)) {
  if (form.calls == CallFormat::kTags) calls_ = make_tagged_call_reader(std::move(form.types));
  if (form.calls == CallFormat::kJson) calls_ = make_json_call_reader();
}

bool AnswerParser::push(std::string_view piece, Deltas& deltas) {
  unread_ += piece;
  while (read(false, deltas)) {
  }
  return state_ != State::kEnded;
}

void AnswerParser::finish(bool is_cut_off, Deltas& deltas) {
  if (state_ == State::kReasoning) {
    const std::string rest = take(unread_, start_of_final_calls());
    add_delta(deltas, Delta::Kind::kReasoning, rest.substr(0, trailing_spaces(rest)));
    enter(State::kText, true);
  }
  // The start of a call that was cut off before its name is not text.
  if (state_ == State::kText && is_cut_off && calls_ &&
      Cursor(unread_, true).word(kCallOpens).match() == Match::kYes &&
      start_of_final_calls() == unread_.size())
    unread_.clear();
  while (read(true, deltas)) {
  }
  if (state_ == State::kCall && !is_cut_off) calls_->close(deltas);
  add_delta(deltas, Delta::Kind::kText, stops_.finish());
  state_ = State::kEnded;
}

bool AnswerParser::read(bool is_whole, Deltas& deltas) {
  if (drops_spaces_) {
    unread_.erase(0, unread_.find_first_not_of(kSpaces));
    drops_spaces_ = unread_.empty();
  }
  switch (state_) {
    case State::kStart:
      return read_start(is_whole);
    case State::kReasoning:
      return read_reasoning(deltas);
    case State::kText:
      return read_text(is_whole, deltas);
    case State::kCall:
      return read_call(is_whole, deltas);
    case State::kEnded:
      break;
  }
  return false;
}

bool AnswerParser::read_start(bool is_whole) {
  const Cursor think = Cursor(unread_, is_whole).word(kThinkOpens);
  if (think.match() == Match::kMaybe) return false;
  const bool thinks = think.match() == Match::kYes;
  if (thinks) unread_.erase(0, think.length());
  enter(thinks ? State::kReasoning : State::kText, thinks);
  return true;
}

bool AnswerParser::read_reasoning(Deltas& deltas) {
  size_t end = possible_start(unread_, kThinkCloses);
  const bool closes = unread_.compare(end, kThinkCloses.size(), kThinkCloses) == 0;
  // What looks like a call is one only if the answer ends with it, so it has to wait.
  if (!closes) end = std::min(end, possible_call());
  const size_t length = trailing_spaces(std::string_view(unread_).substr(0, end));
  add_delta(deltas, Delta::Kind::kReasoning, take(unread_, length));
  if (!closes) return false;
  unread_.erase(0, end - length + kThinkCloses.size());
  enter(State::kText, true);
  return true;
}

bool AnswerParser::read_text(bool is_whole, Deltas& deltas) {
  while (state_ == State::kText) {
    size_t end = possible_call();
    const bool may_call = end < unread_.size();
    if (calls_ && (may_call || !is_whole))
      end = trailing_spaces(std::string_view(unread_).substr(0, end));
    add_text(take(unread_, end), deltas);
    if (!may_call || state_ != State::kText) return false;
    Deltas call;
    const Match match = calls_->begin(unread_, is_whole, call);
    if (match == Match::kMaybe) return false;
    if (match == Match::kYes) {
      add_delta(deltas, Delta::Kind::kText, stops_.finish());
      deltas.insert(deltas.end(), call.begin(), call.end());
      enter(State::kCall, false);
      return true;
    }
    add_text(take(unread_, unread_.find('<') + 1), deltas);
  }
  return false;
}

bool AnswerParser::read_call(bool is_whole, Deltas& deltas) {
  if (!calls_->advance(unread_, is_whole, deltas)) return false;
  enter(is_one_call_ ? State::kEnded : State::kText, true);
  return true;
}

void AnswerParser::enter(State state, bool drops_spaces) {
  state_ = state;
  drops_spaces_ = drops_spaces;
}

size_t AnswerParser::possible_call() const {
  const std::string_view text = unread_;
  for (size_t from = 0; calls_ && (from = text.find('<', from)) != std::string_view::npos; ++from) {
    const Cursor opened = Cursor(text.substr(from), false).word(kCallOpens);
    if (std::max(Cursor(opened).word("<function=").match(), Cursor(opened).word("{").match()) !=
        Match::kNo) {
      return from;
    }
  }
  return text.size();
}

// Goes back from the end, call by call, so that a mention before them is not taken for their start.
size_t AnswerParser::start_of_final_calls() const {
  size_t start = unread_.size();
  while (calls_) {
    const std::string_view before = std::string_view(unread_).substr(0, start);
    const size_t opens = before.rfind(kCallOpens);
    if (opens == std::string_view::npos) break;
    std::string call(before.substr(opens));
    Deltas ignored;
    if (calls_->begin(call, true, ignored) != Match::kYes ||
        !calls_->advance(call, true, ignored) || trailing_spaces(call) != 0) {
      break;
    }
    start = opens;
  }
  return start;
}

void AnswerParser::add_text(std::string_view text, Deltas& deltas) {
  add_delta(deltas, Delta::Kind::kText, stops_.push(text));
  if (stops_.found()) state_ = State::kEnded;
}

}  // namespace reprise
