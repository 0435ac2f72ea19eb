#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "kernels/device/device.h"
#include "runtime/weights/adapter.h"

namespace reprise {

/// Device memory for adapters, and those in it by name. Any thread may use it while steps run.
class AdapterPool {
 public:
  AdapterPool(Device& device, uint64_t bytes);

  /// The room that an adapter of that size takes.
  static uint64_t room_for(uint64_t bytes);

  /// Refuses a name that is taken, unless it `replaces`. Throws OutOfMemory if there is no room.
  void load(const std::string& name, std::span<const std::byte> assembled, std::string digest,
            bool replaces = false);
  /// Returns whether there was one. Requests that have it go on, and its room is free after them.
  bool unload(const std::string& name);
  /// Null if there is none.
  std::shared_ptr<const Adapter> find(const std::string& name) const;
  std::vector<std::string> names() const;

 private:
  /// Returns the offset of the first gap of that size.
  uint64_t find_room(uint64_t bytes);

  struct Resident {
    uint64_t bytes = 0;
    std::weak_ptr<const Adapter> adapter;
  };

  uint64_t bytes_;
  Buffer memory_;
  // One load runs at a time, and this guards what it uses. Lookups do not wait for it.
  std::mutex load_mutex_;
  Buffer staging_;
  std::unique_ptr<CopyLane> lane_;
  /// By offset.
  std::map<uint64_t, Resident> residents_;

  mutable std::mutex names_mutex_;
  std::map<std::string, std::shared_ptr<const Adapter>> named_;
};

}  // namespace reprise
