#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>

namespace reprise::shared {

using Clock = std::chrono::steady_clock;

/// Named objects that many processes read and write. Any threads may call it at once. A call ends
/// by its deadline, and throws Unavailable unless the store has answered.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  /// For messages. It holds no secret.
  virtual std::string location() const = 0;
  virtual bool has(const std::string& name, Clock::time_point deadline) = 0;
  /// Returns how many bytes came, or nothing if there is no such object. What does not fit is left
  /// unread, and counts as one more byte.
  virtual std::optional<size_t> get(const std::string& name, std::span<std::byte> into,
                                    Clock::time_point deadline) = 0;
  /// The object appears whole, or not at all.
  virtual void put(const std::string& name, std::span<const std::byte> bytes,
                   Clock::time_point deadline) = 0;
};

}  // namespace reprise::shared
