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

const std::string& Line::contents() const {
  if (text.empty()) fail("the line is longer than {}", mebibytes(kMaxLineBytes));
  return text;
}

LineReader::LineReader(std::string path)
    : path_(std::move(path)),
      descriptor_(path_ == "-" ? ::dup(STDIN_FILENO)
                               : ::open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail("cannot open {}: {}", path_, std::strerror(errno));
}

LineReader::~LineReader() { ::close(descriptor_); }

std::optional<Line> LineReader::next(bool wait) {
  while (consumed_ < received_.size() || receive(wait)) {
    const char c = received_[consumed_++];
    if (std::exchange(follows_carriage_return_, c == '\r') && c == '\n') continue;
    if (c == '\r' || c == '\n') {
      if (std::optional<Line> line = end_line()) return line;
    } else if (line_.size() < kMaxLineBytes) {
      line_ += c;
    } else if (!std::exchange(is_too_long_, true)) {
      return Line{number_ + 1, ""};
    }
  }
  return has_ended_ ? end_line() : std::nullopt;
}

std::optional<Line> LineReader::end_line() {
  if (number_++ == 0 && (line_.starts_with("\xFF\xFE") || line_.starts_with("\xFE\xFF"))) {
    fail("{} is UTF-16; save it as UTF-8", path_);
  }
  // Files that were joined have a mark at each joint.
  const std::string text(without_byte_order_mark(std::exchange(line_, {})));
  const bool is_blank = text.find_first_not_of(" \t") == std::string::npos;
  if (std::exchange(is_too_long_, false) || is_blank) return std::nullopt;
  return Line{number_, text};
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
