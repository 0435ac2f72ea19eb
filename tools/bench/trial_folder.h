#pragma once

#include <fcntl.h>

#include "kernels/support/format.h"
#include "runtime/support/descriptor.h"
#include "tools/bench/benchmarks.h"

namespace reprise {

/// A new folder within --cache-dir, or among the temporary files, that goes with all it holds.
class TrialFolder {
 public:
  explicit TrialFolder(const Bench& bench) {
    const std::filesystem::path& given = bench.command.engine.cache.folder;
    const std::filesystem::path parent =
        given.empty() ? std::filesystem::temp_directory_path() : given;
    std::filesystem::create_directories(parent);
    std::string name = parent / "reprise-bench-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) fail("cannot make a folder in {}", parent.string());
    options = {.folder = name, .always_restores = true};
  }
  TrialFolder(const TrialFolder&) = delete;
  TrialFolder& operator=(const TrialFolder&) = delete;
  ~TrialFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(options.folder, ignored);
  }

  void leave_the_page_cache() const {
    for (const std::filesystem::directory_entry& file :
         std::filesystem::directory_iterator(options.folder))
      posix_fadvise(Descriptor(open(file.path().c_str(), O_RDONLY)).get(), 0, 0,
                    POSIX_FADV_DONTNEED);
  }

  CacheOptions options;
};

}  // namespace reprise
