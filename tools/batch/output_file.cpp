#include "tools/batch/output_file.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <sys/file.h>

#include "kernels/support/format.h"
#include "models/requests/json_output.h"
#include "runtime/support/files.h"
#include "runtime/support/hash.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHashDigits = 16;

std::string journal_entry(uint64_t request_hash, std::string_view answer, bool is_refusal) {
  return text("{:016x} {:016x} {}\n", request_hash, hash_of_text(answer), is_refusal ? '!' : '+');
}

/// With its line break. Empty at the end, and for a line that was cut short.
std::string next_whole_line(std::istream& file) {
  std::string line;
  return std::getline(file, line) && !file.eof() ? line + '\n' : "";
}

std::string first_difference(const OrderedJson& settings, const std::string& stored) {
  const OrderedJson earlier = OrderedJson::parse(stored, nullptr, /*allow_exceptions=*/false);
  if (!earlier.is_object()) return "its journal is damaged";
  const OrderedJson changes = OrderedJson::diff(earlier, settings);
  const std::string name = changes.empty() ? "/" : changes[0]["path"].get<std::string>();
  return text("this run differs in its {}", printable(name.substr(1)));
}

void write_through(std::ofstream& file, const fs::path& path, std::string_view bytes) {
  if (!(file << bytes).flush()) fail("cannot write {}: {}", path.string(), std::strerror(errno));
}

void continue_at(std::ofstream& file, const fs::path& path, uint64_t size) {
  file.open(path, std::ios::app);
  if (!file) fail("cannot write {}: {}", path.string(), std::strerror(errno));
  fs::resize_file(path, size);
}

}  // namespace

uint64_t hash_of_text(std::string_view contents) {
  return hash_bytes(std::as_bytes(std::span(contents)));
}

OutputFile::OutputFile(const fs::path& path)
    : path_(path), journal_path_(path.string() + ".resume") {
  if (std::error_code ignored; fs::is_other(path, ignored))
    fail("--output needs a regular file, which {} is not", path.string());
  lock_ = Descriptor(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (lock_.get() < 0) fail("cannot write {}: {}", path.string(), std::strerror(errno));
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    fail("another batch is writing {}", path.string());
  if (fs::file_size(path) > 0 && !is_listed(journal_path_)) {
    fail("{} exists, and there is no {} to resume it by; remove it, or name another file",
         path.string(), journal_path_.string());
  }
}

OutputFile::Resumed OutputFile::resume(const OrderedJson& settings, LineReader& input) {
  const auto refuse = [&](const std::string& cause) {
    fail("{} cannot be resumed: {}; remove it to start again, or name another file", path_.string(),
         cause);
  };
  const std::string heading = as_line(settings);
  std::ifstream answers(path_);
  std::ifstream journal(journal_path_);
  if (const std::string stored = next_whole_line(journal);
      fs::file_size(path_) > 0 && stored != heading)
    refuse(first_difference(settings, stored));

  Resumed resumed;
  const auto refuse_line = [&] {
    fail(
        "{} cannot be resumed: its line {} is not as the journal has it; remove the lines from "
        "there on, or name another file",
        path_.string(), grouped(resumed.lines + 1));
  };
  uint64_t answer_bytes = 0;
  uint64_t journal_bytes = heading.size();
  for (std::string answer; !(answer = next_whole_line(answers)).empty(); ++resumed.lines) {
    const std::string entry = next_whole_line(journal);
    const std::optional<Line> line = input.next();
    if (!line) refuse(text("it has more answers than the {} requests", grouped(resumed.lines)));
    const bool is_refusal = entry.ends_with("!\n");
    const std::string expected = journal_entry(hash_of_text(line->text), answer, is_refusal);
    if (!entry.ends_with(expected.substr(kHashDigits))) refuse_line();
    if (entry != expected) refuse(text("line {} of the requests has changed", line->number));
    resumed.refused += is_refusal ? 1 : 0;
    answer_bytes += answer.size();
    journal_bytes += entry.size();
  }
  // Only what can be the start of an answer is dropped.
  answers.clear();
  if (const int first = answers.seekg(static_cast<std::streamoff>(answer_bytes)).peek();
      first != EOF && (first != '{' || next_whole_line(journal).empty()))
    refuse_line();
  continue_at(answers_, path_, answer_bytes);
  continue_at(journal_, journal_path_, resumed.lines > 0 ? journal_bytes : 0);
  if (resumed.lines == 0) write_through(journal_, journal_path_, heading);
  return resumed;
}

// The journal comes first, so that wherever the process is killed, each whole answer has its entry.
void OutputFile::append(uint64_t request_hash, std::string_view answer, bool is_refusal) {
  write_through(journal_, journal_path_, journal_entry(request_hash, answer, is_refusal));
  write_through(answers_, path_, answer);
}

}  // namespace reprise
