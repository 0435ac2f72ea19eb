#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace reprise {

/// A low-rank adapter in device memory, which stays there while anyone holds this.
struct Adapter {
  /// See kernels/adapt/adapter_layout.h.
  const std::byte* data = nullptr;
  /// The SHA-256 of those bytes.
  std::string digest;
};

/// What the cache takes for the salt of a request with that adapter, which may be null. No client's
/// salt is held in this form: one that starts with the same byte is shorter.
inline std::string cache_scope(std::string_view salt, const Adapter* adapter) {
  if (adapter == nullptr) return std::string(salt);
  return ("\xFF"
          "adapter" +
          adapter->digest)
      .append(salt);
}

}  // namespace reprise
