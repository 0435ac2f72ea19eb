#include "runtime/cache/disk/folder_store.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <utility>

#include <sys/resource.h>
#include <unistd.h>

#include "kernels/support/format.h"
#include "runtime/cache/cold_store.h"
#include "runtime/support/log.h"

namespace reprise::disk {
namespace {

constexpr int32_t kWriteLane = kReadLanes;

/// Reads ranges [first, end) in order.
std::optional<Rejection> read_run(const Folder& folder, std::span<const Range> ranges, size_t first,
                                  size_t end, Receiver& receiver, int32_t lane) {
  std::optional<File> file;
  std::string name;
  for (size_t index = first; index < end; ++index) {
    const Range& range = ranges[index];
    try {
      if (range.name != name) file.emplace(folder.open(name = range.name));
      file->read(range.offset, {receiver.buffer(lane), range.bytes});
    } catch (const Error& error) {
      return Rejection{name, error.what(), dynamic_cast<const Unavailable*>(&error) != nullptr};
    }
    if (std::optional<std::string> cause = receiver.accept(index, lane))
      return Rejection{name, std::move(*cause)};
  }
  return std::nullopt;
}

std::optional<Rejection> read_all(const Folder& folder, std::span<const Range> ranges,
                                  Receiver& receiver) {
  // The system reads ahead for a lane that goes on in one open file.
  const size_t run = std::clamp<size_t>(ranges.size() / (4 * kReadLanes), 1, 32);
  std::atomic<size_t> next = 0;
  const auto work = [&](int32_t lane) -> std::optional<Rejection> {
    for (size_t first = 0; (first = next.fetch_add(run)) < ranges.size();) {
      const size_t end = std::min(first + run, ranges.size());
      if (auto rejection = read_run(folder, ranges, first, end, receiver, lane)) {
        next = ranges.size();
        return rejection;
      }
    }
    return std::nullopt;
  };
  std::vector<std::future<std::optional<Rejection>>> others;
  for (int32_t lane = 1; lane < std::min<int64_t>(kReadLanes, std::ssize(ranges)); ++lane)
    others.push_back(std::async(work, lane));
  std::optional<Rejection> rejection = work(0);
  for (auto& other : others) {
    if (std::optional<Rejection> own = other.get()) rejection = std::move(own);
  }
  return rejection;
}

}  // namespace

FolderStore::FolderStore(Folder folder, bool yields_cpu)
    : folder_(std::move(folder)),
      writer_([this, yields_cpu](const std::stop_token& stop) { run_writer(stop, yields_cpu); }) {}

std::string FolderStore::location(std::string_view name) const {
  return (name.empty() ? folder_.path() : folder_.path() / name).string();
}

int64_t FolderStore::now() const {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::unique_ptr<BlobReader> FolderStore::open(const std::string& name) const {
  return std::make_unique<File>(folder_.open(name));
}

// Where the system has no thread to give, std::async leaves the work to whoever waits for it.
std::future<std::optional<Rejection>> FolderStore::get(std::span<const Range> ranges,
                                                       Receiver& receiver) {
  return std::async(read_all, std::cref(folder_), ranges, std::ref(receiver));
}

std::future<size_t> FolderStore::submit(Batch batch) {
  const std::scoped_lock lock(mutex_);
  queue_.emplace_back([this, own = std::move(batch)] { return carry_out(own); });
  has_work_.notify_one();
  return queue_.back().get_future();
}

void FolderStore::run_writer(const std::stop_token& stop, bool yields_cpu) {
  // Past a limit on the size of files, a write should fail rather than end the process.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A step waits for its slowest thread, so this one takes a thirtieth of a busy core. On Linux
  // each thread has a priority of its own.
  constexpr int kNiceness = 15;
  if (yields_cpu) setpriority(PRIO_PROCESS, 0, kNiceness);

  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return !queue_.empty(); })) {
    std::packaged_task<size_t()> task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

size_t FolderStore::carry_out(const Batch& batch) {
  size_t published = 0;
  try {
    unremoved_.insert(unremoved_.end(), batch.removals.begin(), batch.removals.end());
    for (; !unremoved_.empty(); unremoved_.pop_front()) folder_.remove(unremoved_.front());
    for (const auto& [name, used] : batch.uses) folder_.mark_used(name, used);
    for (const Batch::Put& put : batch.puts) {
      folder_.publish(put.blob.name, [&](const File& file) {
        put.write(file, kWriteLane);
        file.mark_used(put.blob.used);
      });
      ++published;
      // A small file that still fits does not show that the trouble is over.
      if (put.blob.bytes >= failed_bytes_) failed_bytes_.reset();
    }
  } catch (const std::exception& error) {
    const uint64_t bytes = published < batch.puts.size() ? batch.puts[published].blob.bytes : 0;
    if (!std::exchange(failed_bytes_, bytes))
      log_warning(
          text("cannot write to the cache folder {}: {}; what is not saved will be read again",
               folder_.path().string(), error.what()));
  }
  return published;
}

}  // namespace reprise::disk
