#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

struct editline;
struct history;

namespace reprise {

/// Reads entries from the terminal through libedit. A paste is one entry, whatever its lines.
class LineEditor {
 public:
  /// Earlier entries are kept in `history_file`, unless that is empty.
  explicit LineEditor(std::filesystem::path history_file);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  /// Nothing at the input's end, and an empty entry if a signal's handler has interrupted it.
  std::optional<std::string> read();

 private:
  void remember(const std::string& entry);

  std::filesystem::path history_file_;
  std::unique_ptr<struct history, void (*)(struct history*)> history_;
  std::unique_ptr<editline, void (*)(editline*)> editor_;
};

}  // namespace reprise
