#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "runtime/cache/disk/entry.h"
#include "runtime/support/descriptor.h"

namespace reprise::disk {

/// An open file. Errors name the cause alone. Any threads may read it at once.
class File {
 public:
  explicit File(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  uint64_t size() const;
  void read(uint64_t offset, std::span<std::byte> bytes) const;
  void write(uint64_t offset, std::span<const std::byte> bytes) const;
  void sync() const;
  void mark_used(int64_t used) const;

  /// Reads piece `index` of an entry's payload into `buffer`, checks it, and returns it.
  std::span<const std::byte> read_piece(const Envelope& envelope, uint64_t head_bytes, size_t index,
                                        std::byte* buffer) const;

 private:
  Descriptor descriptor_;
};

/// A file with an entry's name.
struct Listed {
  std::string name;
  uint64_t bytes = 0;
  /// When it was last used, in nanoseconds since 1970.
  int64_t used = 0;
  /// Without one, `problem` says why.
  std::optional<Envelope> envelope;
  Identity identity;
  std::string problem;
  bool is_newer = false;
  bool is_unavailable = false;

  /// Of an attempt to read it.
  void note(const Error& error);
  bool is_damaged() const { return !envelope && !is_newer && !is_unavailable; }
  uint64_t head_bytes() const { return bytes - envelope->payload_bytes(); }
};

/// The files of a cache. It touches none but regular files with the names that it gives.
class Folder {
 public:
  /// Where the hashes of weight files are remembered.
  static constexpr const char* kHashesName = "reprise-weight-hashes";

  /// With `creates`, a folder that is missing is made, for this user alone.
  Folder(std::filesystem::path path, bool creates);

  const std::filesystem::path& path() const { return path_; }
  /// For as long as this lives. Returns false if another process has it.
  bool lock();
  /// Of writes that were interrupted. Returns how many there were.
  int64_t remove_drafts() const;
  /// The least recently used comes first.
  std::vector<Listed> list() const;

  File open(const std::string& name) const;
  /// The file appears whole and durable, or not at all.
  void publish(const std::string& name, const std::function<void(const File&)>& write) const;
  /// One that is missing is no error.
  void remove(const std::string& name) const;
  void mark_used(const std::string& name, int64_t used) const;

 private:
  std::vector<std::string> regular_files() const;

  std::filesystem::path path_;
  Descriptor descriptor_;
};

}  // namespace reprise::disk
