#pragma once

#include <functional>
#include <mutex>

#include "runtime/cache/shared/object_store.h"

namespace reprise::shared {

/// Gives each request to another store a time limit, and a few tries within its deadline. Large
/// stores refuse one now and then.
class PatientStore final : public ObjectStore {
 public:
  PatientStore(ObjectStore& store, Clock::duration timeout) : store_(store), timeout_(timeout) {}

  std::string location() const override { return store_.location(); }
  bool has(const std::string& name, Clock::time_point deadline) override;
  std::optional<size_t> get(const std::string& name, std::span<std::byte> into,
                            Clock::time_point deadline) override;
  void put(const std::string& name, std::span<const std::byte> bytes,
           Clock::time_point deadline) override;

  /// For any other request, which takes the deadline of its try.
  void persist(Clock::time_point deadline, const std::function<void(Clock::time_point)>& ask) const;

 private:
  ObjectStore& store_;
  Clock::duration timeout_;
};

/// Has a store left alone after a failure, for twice as long after each further one. Any thread may
/// use it.
class Respite {
 public:
  explicit Respite(Clock::duration first) : first_(first) {}

  bool is_on() const;
  /// Returns how long it lasts, or nothing if it was on already.
  std::optional<Clock::duration> begin();
  /// Notes a success. Returns whether it is the first since a failure.
  bool end();

 private:
  Clock::duration first_;
  mutable std::mutex mutex_;
  int32_t failures_ = 0;
  Clock::time_point until_;
};

}  // namespace reprise::shared
