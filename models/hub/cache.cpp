#include "models/hub/cache.h"

#include <cerrno>
#include <cstring>
#include <fstream>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/support/format.h"
#include "models/hub/names.h"
#include "runtime/support/files.h"
#include "runtime/support/log.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

std::string folder_name(std::string repository) {
  return "models--" + repository.replace(repository.find('/'), 1, "--");
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// huggingface_hub may delete a lock file when it lets go, and a lock on that file excludes nobody.
bool is_still_at(int descriptor, const fs::path& path) {
  struct stat held{};
  struct stat named{};
  return ::fstat(descriptor, &held) == 0 && ::stat(path.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

}  // namespace

RepositoryCache::RepositoryCache(const fs::path& cache, const std::string& repository)
    : root_(cache / folder_name(repository)), locks_(cache / ".locks" / folder_name(repository)) {}

bool RepositoryCache::has(const std::string& commit, const std::string& name) const {
  return is_file(snapshot(commit) / name);
}

std::vector<std::string> RepositoryCache::files(const std::string& commit) const {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(snapshot(commit), error); entry != fs::end(entry);
       entry.increment(error)) {
    if (is_file(entry->path())) names.push_back(entry->path().lexically_relative(snapshot(commit)));
  }
  return names;
}

void RepositoryCache::link(const std::string& commit, const std::string& name,
                           const std::string& etag) const {
  if (has(commit, name)) return;
  const fs::path path = snapshot(commit) / name;
  fs::create_directories(path.parent_path());
  fs::remove(path);  // A link to a blob that was deleted.
  std::error_code no_links;
  fs::create_symlink(blob(etag).lexically_relative(path.parent_path()), path, no_links);
  if (no_links && !has(commit, name)) fs::rename(blob(etag), path);
}

bool RepositoryCache::is_known_missing(const std::string& commit, const std::string& name) const {
  return is_file(root_ / ".no_exist" / commit / name);
}

void RepositoryCache::note_missing(const std::string& commit, const std::string& name) const {
  std::error_code ignored;
  fs::create_directories(root_ / ".no_exist" / commit, ignored);
  const std::ofstream note(root_ / ".no_exist" / commit / name);
}

std::optional<std::string> RepositoryCache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  std::string commit;
  std::ifstream(root_ / "refs" / revision) >> commit;
  return is_commit(commit) ? std::optional(commit) : std::nullopt;
}

void RepositoryCache::note_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;
  const fs::path path = root_ / "refs" / revision;
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  try {
    replace_file(path, commit);
  } catch (const Error& error) {
    log_debug(error.what());
  }
}

FileLock::FileLock(const fs::path& path, const std::string& subject) {
  fs::create_directories(path.parent_path());
  while (true) {
    descriptor_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0) fail("cannot lock {}: {}", path.string(), std::strerror(errno));
    // On a file system without locks the download goes ahead, guarded by its checksum.
    if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      log_info(text("waiting for another process that is downloading {}", subject));
      while (::flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) continue;
    }
    if (is_still_at(descriptor_, path)) return;
    ::close(descriptor_);
  }
}

FileLock::~FileLock() { ::close(descriptor_); }

}  // namespace reprise::hub
