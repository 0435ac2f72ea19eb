#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace reprise {

/// A file's inode, size and times, which change when it does. Empty if it cannot be found.
std::string stamp_of(const std::filesystem::path& path);

/// The stamps that the files in a folder had at one moment.
class FileStamps {
 public:
  FileStamps() = default;
  /// For a file, those of the folder that holds it.
  explicit FileStamps(const std::filesystem::path& path);

  /// Also if it has come or gone since. Nothing is known to have changed in another folder.
  bool has_changed(const std::filesystem::path& file) const;

 private:
  std::filesystem::path folder_;
  std::map<std::filesystem::path, std::string> by_name_;
};

}  // namespace reprise
