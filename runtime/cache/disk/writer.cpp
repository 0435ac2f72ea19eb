#include "runtime/cache/disk/writer.h"

#include <csignal>
#include <utility>

#include <sys/resource.h>
#include <unistd.h>

#include "kernels/support/format.h"
#include "runtime/support/log.h"

namespace reprise::disk {

Writer::Writer(Device& device, const Folder& folder, const Identity& identity)
    : folder_(folder),
      identity_(identity),
      lane_(device),
      shares_cores_(device.kind() == DeviceKind::kCpu),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Writer::add(Changes changes) {
  const std::scoped_lock lock(mutex_);
  queue_.push_back(std::move(changes));
  ++given_;
  has_changed_.notify_all();
}

std::optional<Changes> Writer::take(bool waits) {
  if (is_empty()) return std::nullopt;
  std::unique_lock lock(mutex_);
  has_changed_.wait(lock, [&] { return done_ > 0 || !waits; });
  if (done_ == 0) return std::nullopt;
  Changes changes = std::move(queue_.front());
  queue_.pop_front();
  --done_;
  --given_;
  return changes;
}

void Writer::run(const std::stop_token& stop) {
  // Past a limit on the size of files, a write should fail rather than end the process.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A step waits for its slowest thread, so this one takes a thirtieth of a busy core. On Linux
  // each thread has a priority of its own.
  constexpr int kNiceness = 15;
  if (shares_cores_) setpriority(PRIO_PROCESS, gettid(), kNiceness);

  std::unique_lock lock(mutex_);
  while (has_changed_.wait(lock, stop, [&] { return done_ < queue_.size(); })) {
    Changes& changes = queue_[done_];
    lock.unlock();
    try {
      carry_out(changes);
    } catch (const std::exception& error) {
      if (!std::exchange(is_failing_, true))
        log_warning(
            text("cannot write to the cache folder {}: {}; what is not saved will be read again",
                 folder_.path().string(), error.what()));
    }
    lock.lock();
    ++done_;
    has_changed_.notify_all();
  }
}

void Writer::carry_out(Changes& changes) {
  unremoved_.insert(unremoved_.end(), changes.removals.begin(), changes.removals.end());
  for (; !unremoved_.empty(); unremoved_.pop_front()) folder_.remove(unremoved_.front());
  for (const auto& [name, used] : changes.uses) folder_.mark_used(name, used);
  if (changes.additions.empty()) return;
  changes.ready->await();
  for (Changes::Addition& addition : changes.additions) {
    folder_.publish(addition.name, [&](const File& file) {
      write_entry(file, identity_, addition.envelope, addition.blocks, addition.blanks, lane_);
      file.mark_used(addition.used);
    });
    ++changes.published;
  }
  is_failing_ = false;
}

}  // namespace reprise::disk
