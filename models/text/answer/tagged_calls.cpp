// A value is the lines between its tags. A string is passed on as it arrives, and any other value
// once it is whole.

#include "models/text/answer/call_format.h"

namespace reprise {
namespace {

constexpr std::string_view kParameterOpens = "<parameter=";
constexpr std::string_view kParameterCloses = "</parameter>";
constexpr std::string_view kFunctionCloses = "</function>";

/// A value may itself hold the closing tag, so that counts only where the call goes on after it.
Match ends_value(std::string_view text, bool is_whole) {
  const Cursor closed = Cursor(text, is_whole).word(kParameterCloses);
  if (closed.match() == Match::kYes && is_whole && trailing_spaces(text) == closed.length())
    return Match::kYes;
  return std::max({Cursor(closed).word(kParameterOpens).match(),
                   Cursor(closed).word(kFunctionCloses).match(),
                   Cursor(closed).word(kCallCloses).match(),
                   Cursor(text, is_whole).word(kFunctionCloses).word(kCallCloses).match()});
}

class TaggedCalls final : public CallReader {
 public:
  explicit TaggedCalls(std::shared_ptr<const ArgumentTypes> types) : types_(std::move(types)) {}

  Match begin(std::string& text, bool is_whole, Deltas& deltas) override {
    const Cursor start =
        Cursor(text, is_whole).word(kCallOpens).word("<function=").name(tool_, '>');
    if (start.match() != Match::kYes) return start.match();
    text.erase(0, start.length());
    add_delta(deltas, Delta::Kind::kCall, tool_);
    add_delta(deltas, Delta::Kind::kArguments, "{");
    state_ = State::kBetween;
    separator_ = "";
    return Match::kYes;
  }

  bool advance(std::string& text, bool is_whole, Deltas& deltas) override {
    while (true) {
      if (state_ != State::kBetween && !read_value(text, is_whole, deltas)) return false;
      text.erase(0, text.find('<'));
      std::string key;
      const Cursor parameter = Cursor(text, is_whole).word(kParameterOpens).name(key, '>');
      const Cursor end = Cursor(text, is_whole).word(kCallCloses);
      if (parameter.match() == Match::kYes) {
        text.erase(0, parameter.length());
        begin_value(key, deltas);
      } else if (end.match() == Match::kYes) {
        text.erase(0, end.length());
        close(deltas);
        return true;
      } else if (text.empty() || std::max(parameter.match(), end.match()) == Match::kMaybe) {
        return false;
      } else {
        text.erase(0, 1);
      }
    }
  }

  void close(Deltas& deltas) override {
    if (state_ != State::kBetween) end_value(deltas);
    add_delta(deltas, Delta::Kind::kArguments, "}");
  }

 private:
  enum class State : uint8_t { kBetween, kBeforeValue, kInValue };

  void begin_value(const std::string& key, Deltas& deltas) {
    const auto found = types_->find({tool_, key});
    type_ = found != types_->end() ? found->second : ArgumentType();
    add_delta(deltas, Delta::Kind::kArguments,
              separator_ + json_string(key) + (type_.is_string() ? ": \"" : ": "));
    separator_ = ", ";
    value_.clear();
    state_ = State::kBeforeValue;
  }

  /// Returns whether the value has ended.
  bool read_value(std::string& text, bool is_whole, Deltas& deltas) {
    if (state_ == State::kBeforeValue) {
      if (text.empty()) return false;
      if (text[0] == '\n') text.erase(0, 1);
      state_ = State::kInValue;
    }
    size_t end = 0;
    Match match = Match::kNo;
    for (; (end = text.find('<', end)) != std::string::npos; ++end) {
      match = ends_value(std::string_view(text).substr(end), is_whole);
      if (match != Match::kNo) break;
    }
    end = std::min(end, text.size());
    if (end > 0 && text[end - 1] == '\n') --end;
    if (type_.is_string()) {
      const std::string quoted = json_string(take(text, end));
      add_delta(deltas, Delta::Kind::kArguments, quoted.substr(1, quoted.size() - 2));
    } else {
      value_ += take(text, end);
    }
    if (match == Match::kYes) end_value(deltas);
    return match == Match::kYes;
  }

  void end_value(Deltas& deltas) {
    add_delta(deltas, Delta::Kind::kArguments, type_.is_string() ? "\"" : type_.json_of(value_));
    state_ = State::kBetween;
  }

  std::shared_ptr<const ArgumentTypes> types_;
  std::string tool_;
  State state_ = State::kBetween;
  const char* separator_ = "";
  ArgumentType type_;
  /// Unless it is a string.
  std::string value_;
};

}  // namespace

std::unique_ptr<CallReader> make_tagged_call_reader(std::shared_ptr<const ArgumentTypes> types) {
  return std::make_unique<TaggedCalls>(std::move(types));
}

}  // namespace reprise
