#include "tools/output.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "kernels/support/format.h"

namespace reprise {

void print(std::string_view result) {
  if (std::fwrite(result.data(), 1, result.size(), stdout) != result.size() ||
      std::fflush(stdout) != 0) {
    fail("cannot write to standard output: {}", std::strerror(errno));
  }
}

std::string flag_of(std::string_view option) {
  std::string flag = text("--{}", option);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string with_flags(std::string_view message) { return respell_options(message, flag_of); }

void print_error(std::string_view message) noexcept {
  std::fputs("reprise: error: ", stderr);
  // A message may quote a path or a template's own words.
  for (const char c : message) std::fputc(static_cast<unsigned char>(c) < ' ' ? ' ' : c, stderr);
  std::fputc('\n', stderr);
}

}  // namespace reprise
