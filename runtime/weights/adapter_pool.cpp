#include "runtime/weights/adapter_pool.h"

#include <algorithm>

#include "kernels/support/format.h"
#include "kernels/support/rows.h"

namespace reprise {
namespace {

constexpr size_t kAdapterPieceBytes = 4 << 20;

}  // namespace

AdapterPool::AdapterPool(Device& device, uint64_t bytes)
    : bytes_(bytes),
      memory_(device.allocate(bytes, "the adapters")),
      staging_(device.allocate_staging(kAdapterPieceBytes)),
      lane_(device.open_lane()) {}

uint64_t AdapterPool::room_for(uint64_t bytes) { return round_up<uint64_t>(bytes, 256); }

uint64_t AdapterPool::find_room(uint64_t bytes) {
  std::erase_if(residents_, [](const auto& entry) { return entry.second.adapter.expired(); });
  uint64_t end = 0;
  uint64_t largest = 0;
  for (const auto& [offset, resident] : residents_) {
    if (offset - end >= bytes) return end;
    largest = std::max(largest, offset - end);
    end = offset + resident.bytes;
  }
  if (bytes_ - end >= bytes) return end;
  throw OutOfMemory(
      text("the adapter takes {}, and the largest free piece of ‹lora_memory_mib› has {} MiB",
           mebibytes(bytes), grouped(std::max(largest, bytes_ - end) >> 20)));
}

void AdapterPool::load(const std::string& name, std::span<const std::byte> assembled,
                       std::string digest, bool replaces) {
  const std::scoped_lock one_load(load_mutex_);
  if (!replaces && find(name)) fail("an adapter named '{}' is loaded already", printable(name));
  const uint64_t room = room_for(assembled.size());
  const uint64_t offset = find_room(room);
  for (size_t done = 0; done < assembled.size(); done += kAdapterPieceBytes) {
    const size_t count = std::min(kAdapterPieceBytes, assembled.size() - done);
    std::copy_n(&assembled[done], count, staging_.get());
    lane_->copy(&memory_[offset + done], staging_.get(), count);
    lane_->finish();
  }
  auto adapter = std::make_shared<const Adapter>(Adapter{&memory_[offset], std::move(digest)});
  residents_[offset] = {room, adapter};
  const std::scoped_lock lock(names_mutex_);
  named_[name] = std::move(adapter);
}

bool AdapterPool::unload(const std::string& name) {
  const std::scoped_lock lock(names_mutex_);
  return named_.erase(name) > 0;
}

std::shared_ptr<const Adapter> AdapterPool::find(const std::string& name) const {
  const std::scoped_lock lock(names_mutex_);
  const auto found = named_.find(name);
  return found != named_.end() ? found->second : nullptr;
}

std::vector<std::string> AdapterPool::names() const {
  const std::scoped_lock lock(names_mutex_);
  std::vector<std::string> all;
  all.reserve(named_.size());
  for (const auto& [name, adapter] : named_) all.push_back(name);
  return all;
}

}  // namespace reprise
