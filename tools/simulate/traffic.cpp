#include "tools/simulate/traffic.h"

namespace reprise::simulate {

Path Traffic::path_of(RequestIndex index, int32_t length) const {
  Path path;
  for (; length > 0; index = requests[index].parent) {
    const int32_t fork = requests[index].fork;
    if (fork >= length) continue;
    path.push_back({index, fork, length});
    length = fork;
  }
  std::ranges::reverse(path);
  return path;
}

int32_t Traffic::shared_tokens(RequestIndex a, RequestIndex b) const {
  const auto length_of = [&](RequestIndex index) {
    return requests[index].prompt_tokens + requests[index].output_tokens;
  };
  int32_t shared = std::min(length_of(a), length_of(b));
  // A parent comes before its children, so the later of the two is never the common ancestor.
  while (a != b && shared > 0) {
    RequestIndex& later = a > b ? a : b;
    shared = std::min(shared, requests[later].fork);
    later = requests[later].parent;
  }
  return shared;
}

RequestIndex owner_at(const Path& path, int32_t length) {
  return std::ranges::lower_bound(path, length, {}, &Segment::end)->owner;
}

}  // namespace reprise::simulate
