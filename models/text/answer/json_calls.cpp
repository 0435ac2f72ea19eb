// Arguments that follow the name are passed on byte for byte as they arrive. A call of any other
// shape is read once it is whole.

#include <nlohmann/json.hpp>

#include "kernels/support/error.h"
#include "models/text/answer/call_format.h"

namespace reprise {
namespace {

class JsonCalls final : public CallReader {
 public:
  Match begin(std::string& text, bool is_whole, Deltas& deltas) override {
    const Cursor object = Cursor(text, is_whole).word(kCallOpens).word("{");
    if (object.match() != Match::kYes) return object.match();
    std::string tool;
    Cursor usual = Cursor(object).word("\"name\"").word(":").word("\"").name(tool, '"');
    usual.word(",").word("\"arguments\"").word(":").word("{");
    if (usual.match() == Match::kMaybe) return Match::kMaybe;
    depth_ = 0;
    in_string_ = false;
    is_escaped_ = false;
    if (usual.match() == Match::kNo)
      return begin_whole(text, object.length() - 1, is_whole, deltas);
    text.erase(0, usual.length());
    add_delta(deltas, Delta::Kind::kCall, tool);
    add_delta(deltas, Delta::Kind::kArguments, "{");
    depth_ = 1;
    return Match::kYes;
  }

  bool advance(std::string& text, bool is_whole, Deltas& deltas) override {
    size_t length = 0;
    for (; depth_ > 0 && length < text.size(); ++length) {
      // A model that forgets a bracket still ends its call.
      const bool may_close = !in_string_ && text[length] == '<';
      if (may_close &&
          Cursor(std::string_view(text).substr(length), is_whole).word(kCallCloses).match() !=
              Match::kNo)
        break;
      pass(text[length]);
    }
    add_delta(deltas, Delta::Kind::kArguments, take(text, length));
    text.erase(0, possible_start(text, kCallCloses));
    if (!text.starts_with(kCallCloses)) return false;
    text.erase(0, kCallCloses.size());
    return true;
  }

  /// What the model wrote is left for the client to refuse.
  void close(Deltas&) override {}

 private:
  void pass(char c) {
    if (std::exchange(is_escaped_, false)) return;
    if (c == '"') {
      in_string_ = !in_string_;
    } else if (in_string_) {
      is_escaped_ = c == '\\';
    } else if (c == '{' || c == '[') {
      ++depth_;
    } else if (c == '}' || c == ']') {
      --depth_;
    }
  }

  static Match begin_whole(std::string& text, size_t begin, bool is_whole, Deltas& deltas) {
    const size_t end = text.find(kCallCloses, begin);
    if (end == std::string::npos) return is_whole ? Match::kNo : Match::kMaybe;
    OrderedJson call;
    try {
      call = parse_ordered_json(std::string_view(text).substr(begin, end - begin), "");
    } catch (const Error&) {
      return Match::kNo;
    }
    if (!call["name"].is_string() || call["name"].get<std::string>().empty()) return Match::kNo;
    add_delta(deltas, Delta::Kind::kCall, call["name"].get<std::string>());
    const OrderedJson arguments = call.value("arguments", call.value("parameters", OrderedJson()));
    add_delta(deltas, Delta::Kind::kArguments,
              arguments.is_string() ? arguments.get<std::string>()
              : arguments.is_null() ? "{}"
                                    : arguments.dump());
    text.erase(0, end);
    return Match::kYes;
  }

  /// Brackets of the arguments that are open.
  int64_t depth_ = 0;
  bool in_string_ = false;
  bool is_escaped_ = false;
};

}  // namespace

std::unique_ptr<CallReader> make_json_call_reader() { return std::make_unique<JsonCalls>(); }

}  // namespace reprise
