#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string_view>

#include "runtime/support/descriptor.h"
#include "runtime/support/json.h"
#include "tools/line_reader.h"

namespace reprise {

/// A batch's answers in a file, which a later run of the same batch continues.
///
/// Beside it stands a journal, FILE.resume. Its first line has the settings, as JSON, and each
/// further one has the hashes of a request and of its answer, and whether that is a refusal.
class OutputFile {
 public:
  struct Resumed {
    int64_t lines = 0;
    int64_t refused = 0;
  };

  /// Refuses a file that another process writes, or that no batch has written.
  explicit OutputFile(const std::filesystem::path& path);

  /// Takes from `input` the lines that the file answers already, and drops an answer that was cut
  /// short. Refuses, and changes nothing, if the settings, the requests or the answers differ.
  Resumed resume(const OrderedJson& settings, LineReader& input);
  /// `answer` ends with its line break.
  void append(uint64_t request_hash, std::string_view answer, bool is_refusal);

 private:
  std::filesystem::path path_;
  std::filesystem::path journal_path_;
  Descriptor lock_;
  std::ofstream answers_;
  std::ofstream journal_;
};

uint64_t hash_of_text(std::string_view contents);

}  // namespace reprise
