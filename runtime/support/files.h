#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace reprise {

/// A whole regular file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&& other) noexcept;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::span<const std::byte> bytes_;
};

/// A link whose target is gone counts, so that reading it says what is wrong.
bool is_listed(const std::filesystem::path& path);

/// Reads a file or a pipe, without its UTF-8 byte-order mark. Refuses more than `max_bytes`.
std::string read_text_file(const std::filesystem::path& path, size_t max_bytes);

/// All of it as it stands.
std::string read_standard_input(size_t max_bytes);

/// Writes beside `path` and renames, so that a failure leaves the old file whole.
/// The umask applies to `mode`.
void replace_file(const std::filesystem::path& path, std::string_view contents,
                  std::filesystem::perms mode = std::filesystem::perms{0666});

/// By its byte order mark.
bool is_utf16(std::string_view contents);
std::string_view without_byte_order_mark(std::string_view contents);

}  // namespace reprise
