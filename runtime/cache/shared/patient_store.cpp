#include "runtime/cache/shared/patient_store.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "runtime/cache/cold_store.h"

namespace reprise::shared {

void PatientStore::persist(Clock::time_point deadline,
                           const std::function<void(Clock::time_point)>& ask) const {
  constexpr int32_t kTries = 3;
  if (Clock::now() >= deadline) throw Unavailable("it is too slow");
  for (int32_t tried = 1;; ++tried) {
    try {
      return ask(std::min(deadline, Clock::now() + timeout_));
    } catch (const Unavailable&) {
      const Clock::duration pause = timeout_ / 100 * tried;
      if (tried == kTries || Clock::now() + pause >= deadline) throw;
      std::this_thread::sleep_for(pause);
    }
  }
}

bool PatientStore::has(const std::string& name, Clock::time_point deadline) {
  bool is_there = false;
  persist(deadline, [&](Clock::time_point by) { is_there = store_.has(name, by); });
  return is_there;
}

std::optional<size_t> PatientStore::get(const std::string& name, std::span<std::byte> into,
                                        Clock::time_point deadline) {
  std::optional<size_t> bytes;
  persist(deadline, [&](Clock::time_point by) { bytes = store_.get(name, into, by); });
  return bytes;
}

void PatientStore::put(const std::string& name, std::span<const std::byte> bytes,
                       Clock::time_point deadline) {
  persist(deadline, [&](Clock::time_point by) { store_.put(name, bytes, by); });
}

bool Respite::is_on() const {
  const std::scoped_lock lock(mutex_);
  return Clock::now() < until_;
}

std::optional<Clock::duration> Respite::begin() {
  constexpr int32_t kMostDoublings = 4;
  const std::scoped_lock lock(mutex_);
  if (Clock::now() < until_) return std::nullopt;
  const Clock::duration length = first_ * (1 << std::min(failures_++, kMostDoublings));
  until_ = Clock::now() + length;
  return length;
}

bool Respite::end() {
  const std::scoped_lock lock(mutex_);
  return Clock::now() >= until_ && std::exchange(failures_, 0) > 0;
}

}  // namespace reprise::shared
