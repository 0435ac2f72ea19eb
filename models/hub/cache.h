#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace reprise::hub {

/// One repository's part of the Hugging Face cache, laid out as huggingface_hub does:
///
///     models--org--name/blobs/ETAG              the contents of a file
///                       snapshots/COMMIT/FILE   a relative link to its blob
///                       .no_exist/COMMIT/FILE   says that the commit has no such file
///                       refs/REVISION           the commit that a branch or tag last named
///     .locks/models--org--name/ETAG.lock
class RepositoryCache {
 public:
  RepositoryCache(const std::filesystem::path& cache, const std::string& repository);

  std::filesystem::path blob(const std::string& etag) const { return root_ / "blobs" / etag; }
  std::filesystem::path lock(const std::string& etag) const { return locks_ / (etag + ".lock"); }
  std::filesystem::path snapshot(const std::string& commit) const {
    return root_ / "snapshots" / commit;
  }

  bool has(const std::string& commit, const std::string& name) const;
  /// The files that a snapshot has, those in its folders too.
  std::vector<std::string> files(const std::string& commit) const;
  /// Puts a blob into a snapshot. The caller holds the blob's lock.
  void link(const std::string& commit, const std::string& name, const std::string& etag) const;

  // The notes below only save requests, so a cache that is read-only goes without them.

  bool is_known_missing(const std::string& commit, const std::string& name) const;
  void note_missing(const std::string& commit, const std::string& name) const;

  std::optional<std::string> commit_of(const std::string& revision) const;
  void note_commit(const std::string& revision, const std::string& commit) const;

 private:
  std::filesystem::path root_;
  std::filesystem::path locks_;
};

/// Excludes other processes, huggingface_hub among them, for as long as it lives.
class FileLock {
 public:
  /// `subject` is named if there is a wait.
  FileLock(const std::filesystem::path& path, const std::string& subject);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_ = -1;
};

}  // namespace reprise::hub
