#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/cache/shared/object_store.h"
#include "runtime/cache/shared/s3_settings.h"

namespace reprise::shared {

struct ListedObject {
  std::string name;
  uint64_t bytes = 0;
  /// When it was written, as ISO 8601 in UTC, which sorts by time.
  std::string written;
};

/// The objects under one prefix of an S3 bucket. It follows no redirect.
class S3Store final : public ObjectStore {
 public:
  explicit S3Store(S3Settings settings);

  std::string location() const override { return settings_.location; }
  bool has(const std::string& name, Clock::time_point deadline) override;
  std::optional<size_t> get(const std::string& name, std::span<std::byte> into,
                            Clock::time_point deadline) override;
  void put(const std::string& name, std::span<const std::byte> bytes,
           Clock::time_point deadline) override;

  // These two are for upkeep, never for a request.
  /// Appends the next objects after `position`, which is empty at first and again at the end.
  void list(std::string& position, std::vector<ListedObject>& objects, Clock::time_point deadline);
  /// An object that is missing is no error.
  void remove(const std::string& name, Clock::time_point deadline);

 private:
  struct Exchange;
  /// It keeps its connection open.
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  /// `target` follows the bucket's URL. Returns false for 404, where that is an answer.
  bool perform(const std::string& target, Exchange& exchange, Clock::time_point deadline);
  Handle take_handle();

  S3Settings settings_;
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

}  // namespace reprise::shared
