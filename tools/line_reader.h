#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace reprise {

inline constexpr size_t kMaxLineBytes = 32 << 20;

struct Line {
  /// From 1, blank lines counted.
  int64_t number;
  /// Empty if the line is longer than kMaxLineBytes.
  std::string text;

  /// Refuses a line that is too long.
  const std::string& contents() const;
};

/// The lines of a file or a pipe, as they arrive. They may end in LF, CRLF or CR. Byte-order marks
/// and blank lines are skipped.
class LineReader {
 public:
  /// "-" is standard input.
  explicit LineReader(std::string path);
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  ~LineReader();

  /// Nothing at the end, or if no whole line has arrived and it may not `wait`.
  std::optional<Line> next(bool wait = true);

 private:
  bool receive(bool wait);
  std::optional<Line> end_line();

  std::string path_;
  int descriptor_;
  /// What has arrived, of which the first `consumed_` bytes have been looked at.
  std::string received_;
  size_t consumed_ = 0;
  std::string line_;
  int64_t number_ = 0;
  bool is_too_long_ = false;
  bool follows_carriage_return_ = false;
  bool has_ended_ = false;
};

}  // namespace reprise
