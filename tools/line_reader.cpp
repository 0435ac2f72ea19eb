#include "tools/line_reader.h"

#include <cerrno>
#include <cstring>
#include <utility>

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "kernels/support/format.h"
#include "runtime/support/files.h"

namespace reprise {
namespace {

constexpr std::string_view kJsonSpaces = " \t\r\n";

bool is_blank(std::string_view line) {
  return line.find_first_not_of(kJsonSpaces) == std::string_view::npos;
}

bool is_lone_brace(std::string_view line) {
  const size_t first = line.find_first_not_of(kJsonSpaces);
  return first != std::string_view::npos && line[first] == '{' && is_blank(line.substr(first + 1));
}

}  // namespace

const std::string& Line::contents() const {
  if (!fault.empty()) throw Error(fault);
  return text;
}

LineReader::LineReader(std::string path, Holds holds)
    : path_(std::move(path)),
      descriptor_(path_ == "-" ? ::dup(STDIN_FILENO) : ::open(path_.c_str(), O_RDONLY | O_CLOEXEC)),
      may_hold_values_(holds == Holds::kJson) {
  if (descriptor_ < 0) fail("cannot open {}: {}", path_, std::strerror(errno));
}

LineReader::~LineReader() { ::close(descriptor_); }

std::optional<Line> LineReader::next(bool wait) {
  while (consumed_ < received_.size() || receive(wait)) {
    const char c = received_[consumed_++];
    if (std::optional<Line> line = values_ ? take_value_byte(c) : take_line_byte(c)) return line;
  }
  return has_ended_ ? end_input() : std::nullopt;
}

std::optional<Line> LineReader::take_line_byte(char c) {
  if (std::exchange(follows_carriage_return_, c == '\r') && c == '\n') return std::nullopt;
  if (c == '\r' || c == '\n') return end_line();
  if (c == '[' && std::exchange(may_hold_values_, false) &&
      is_blank(without_byte_order_mark(line_))) {
    begin_values(c);
    return std::nullopt;
  }
  return keep(c);
}

std::optional<Line> LineReader::keep(char c) {
  if (line_.size() < kMaxLineBytes) {
    line_ += c;
  } else if (!std::exchange(is_too_long_, true)) {
    return Line{number_ + 1, "", text("the line is longer than {}", mebibytes(kMaxLineBytes))};
  }
  return std::nullopt;
}

std::optional<Line> LineReader::end_line() {
  if (number_++ == 0 && is_utf16(line_)) {
    fail("{} is UTF-16; save it as UTF-8", path_);
  }
  // Files that were joined have a mark at each joint.
  std::string text(without_byte_order_mark(std::exchange(line_, {})));
  if (std::exchange(is_too_long_, false) || is_blank(text)) return std::nullopt;
  if (std::exchange(may_hold_values_, false) && is_lone_brace(text)) {
    begin_values('{');
    return std::nullopt;
  }
  return Line{number_, std::move(text)};
}

void LineReader::begin_values(char first) {
  values_.emplace();
  line_.clear();
  number_ = 0;
  is_too_long_ = false;
  take_value_byte(first);
}

// It only finds where each value ends. The value's reader finds what is wrong with it.
std::optional<Line> LineReader::take_value_byte(char c) {
  Values& scan = *values_;
  if (scan.is_in_string) {
    scan.is_in_string = scan.is_escaped || c != '"';
    scan.is_escaped = !scan.is_escaped && c == '\\';
    return keep(c);
  }
  if (scan.depth == 0) {
    if (line_.empty() && kJsonSpaces.find(c) != std::string_view::npos) return std::nullopt;
    if (scan.is_in_array ? c == ',' || c == ']' : c == '[') {
      scan.is_in_array = c != ']';
      return end_value();
    }
  }
  scan.is_in_string = c == '"';
  if (c == '{' || c == '[') ++scan.depth;
  if ((c == '}' || c == ']') && scan.depth > 0) --scan.depth;
  std::optional<Line> too_long = keep(c);
  std::optional<Line> value = c == '}' && scan.depth == 0 ? end_value() : std::nullopt;
  return too_long ? std::move(too_long) : std::move(value);
}

std::optional<Line> LineReader::end_value() {
  std::string text(without_byte_order_mark(std::exchange(line_, {})));
  const bool was_refused = std::exchange(is_too_long_, false);
  if (!was_refused && is_blank(text)) return std::nullopt;
  ++number_;
  if (was_refused) return std::nullopt;
  return Line{number_, std::move(text)};
}

std::optional<Line> LineReader::end_input() {
  if (!values_) {
    std::optional<Line> line = end_line();
    if (!values_) return line;
  }
  if (!std::exchange(values_->is_in_array, false)) return end_value();
  line_.clear();
  return Line{++number_, "", "the input ends inside its JSON array"};
}

bool LineReader::receive(bool wait) {
  constexpr size_t kPieceBytes = 64 << 10;
  pollfd request{descriptor_, POLLIN};
  if (has_ended_ || (!wait && ::poll(&request, 1, 0) <= 0)) return false;
  received_.resize(kPieceBytes);
  ssize_t count = -1;
  while (count < 0) {
    count = ::read(descriptor_, received_.data(), received_.size());
    if (count < 0 && errno != EINTR) fail("cannot read {}: {}", path_, std::strerror(errno));
  }
  received_.resize(count);
  consumed_ = 0;
  has_ended_ = count == 0;
  return !has_ended_;
}

}  // namespace reprise
