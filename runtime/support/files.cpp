#include "runtime/support/files.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/support/format.h"
#include "runtime/support/descriptor.h"

namespace reprise {
namespace {

[[noreturn]] void fail_with_errno(const char* action, const std::filesystem::path& path) {
  fail("cannot {} {}: {}", action, path.string(), std::strerror(errno));
}

std::string read_all(int descriptor, const std::filesystem::path& path, size_t max_bytes) {
  std::string contents;
  std::array<char, 65536> block{};
  while (const ssize_t count = ::read(descriptor, block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("read", path);
    contents.append(block.data(), count);
    if (contents.size() > max_bytes) {
      fail("{} is larger than the limit of {}", path.string(), mebibytes(max_bytes));
    }
  }
  return contents;
}

bool write_all(int descriptor, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = ::write(descriptor, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) contents.remove_prefix(written);
  }
  return true;
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe by mistake would wait for ever.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) fail_with_errno("open", path);
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", path.string());
  if (status.st_size == 0) return;
  const void* address = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) fail_with_errno("map", path);
  bytes_ = {static_cast<const std::byte*>(address), static_cast<size_t>(status.st_size)};
}

MappedFile::MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  return *this;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

bool is_listed(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

std::string read_text_file(const std::filesystem::path& path, size_t max_bytes) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) fail_with_errno("open", path);
  std::string contents = read_all(file.get(), path, max_bytes);
  if (is_utf16(contents)) {
    fail("{} is UTF-16 text; save it as UTF-8", path.string());
  }
  contents.erase(0, contents.size() - without_byte_order_mark(contents).size());
  return contents;
}

std::string read_standard_input(size_t max_bytes) {
  return read_all(STDIN_FILENO, "standard input", max_bytes);
}

void replace_file(const std::filesystem::path& path, std::string_view contents,
                  std::filesystem::perms mode) {
  std::error_code ignored;
  if (std::filesystem::is_other(path, ignored)) {
    // A device or a pipe is written to, never replaced.
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (file.get() < 0 || !write_all(file.get(), contents)) fail_with_errno("write", path);
    return;
  }
  const std::string draft = text("{}.{}.partial", path.string(), ::getpid());
  const Descriptor file(
      ::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, static_cast<mode_t>(mode)));
  if (file.get() < 0) fail_with_errno("write", path);
  if (!write_all(file.get(), contents) || ::fsync(file.get()) != 0 ||
      ::rename(draft.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    ::unlink(draft.c_str());
    errno = cause;
    fail_with_errno("write", path);
  }
}

bool is_utf16(std::string_view contents) {
  return contents.starts_with("\xFF\xFE") || contents.starts_with("\xFE\xFF");
}

std::string_view without_byte_order_mark(std::string_view contents) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return contents.starts_with(kMark) ? contents.substr(kMark.size()) : contents;
}

}  // namespace reprise
