#include "runtime/support/file_stamps.h"

#include <sys/stat.h>

#include "kernels/support/format.h"

namespace reprise {

namespace fs = std::filesystem;

std::string stamp_of(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  return text("{} {} {} {}.{} {}.{}", status.st_dev, status.st_ino, status.st_size,
              status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
              status.st_ctim.tv_nsec);
}

FileStamps::FileStamps(const fs::path& path) {
  std::error_code error;
  folder_ = fs::absolute(fs::is_directory(path, error) ? path / "." : path, error).parent_path();
  for (fs::directory_iterator file(folder_, error); file != fs::end(file); file.increment(error))
    by_name_[file->path().filename()] = stamp_of(file->path());
}

bool FileStamps::has_changed(const fs::path& file) const {
  std::error_code ignored;
  if (fs::absolute(file, ignored).parent_path() != folder_) return false;
  const auto found = by_name_.find(file.filename());
  return stamp_of(file) != (found != by_name_.end() ? found->second : "");
}

}  // namespace reprise
