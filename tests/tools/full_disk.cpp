// Preloaded into the command, it makes the call that FULL_DISK_AT names fail as on a full disk.

#include <cerrno>
#include <cstdlib>
#include <string_view>

#include <dlfcn.h>
#include <sys/types.h>

namespace {

template <typename Result, typename... Arguments>
Result pass_or_fail(const char* name, Arguments... arguments) {
  const char* chosen = std::getenv("FULL_DISK_AT");
  if (chosen == nullptr || std::string_view(chosen) != name)
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
  errno = ENOSPC;
  return -1;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

ssize_t pwrite(int file, const void* bytes, size_t count, off_t offset) {
  return pass_or_fail<ssize_t>("pwrite", file, bytes, count, offset);
}
int fsync(int file) { return pass_or_fail<int>("fsync", file); }
int renameat(int from_folder, const char* from, int to_folder, const char* to) {
  return pass_or_fail<int>("renameat", from_folder, from, to_folder, to);
}
}
#pragma GCC visibility pop
