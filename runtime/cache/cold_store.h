#pragma once

#include <atomic>
#include <future>
#include <span>
#include <string_view>

#include "kernels/step/token.h"
#include "kernels/support/error.h"
#include "runtime/cache/hit.h"
#include "runtime/state/prefix.h"

namespace reprise {

/// Of the periodic checkpoints, only those at multiples of this are saved.
inline constexpr int32_t kColdRung = 4096;

/// A block, and the heap that it is in.
struct Place {
  BlockRef block;
  bool is_in_ram = false;
};

/// All that resuming at the end of `tokens` takes. A part that the model lacks is empty.
struct Snapshot {
  std::string_view salt;
  std::vector<TokenId> tokens;
  std::vector<Place> pages;
  /// See Prefix::floor.
  int32_t floor = 0;
  std::vector<Place> state;
  /// The open rows, and then the window rows.
  std::vector<Place> rows;
};

struct ColdHit {
  /// How many first tokens are stored.
  int32_t matched = 0;
  /// The deepest of them to resume from.
  int32_t position = 0;
  /// There is a deeper point, but prefill is expected to be quicker.
  bool is_slow = false;
};

/// A question to a store whose answer takes time.
struct Inquiry {
  std::string_view salt;
  std::span<const TokenId> tokens;
  /// Only a position above `held` and up to `limit` is of use.
  int32_t held = 0;
  int32_t limit = 0;
  /// It is wanted even if prefill would be quicker.
  bool insists = false;
};

/// What a store has done and holds. Any thread may read it.
struct ColdCounts {
  std::atomic<int64_t> read_bytes = 0;
  std::atomic<int64_t> written_bytes = 0;
  /// It stays 0 in a store that others share.
  std::atomic<int64_t> held_bytes = 0;
  std::atomic<int64_t> failures = 0;
};

/// A store refuses an entry for now, which says nothing of its contents.
class Unavailable : public Error {
 public:
  using Error::Error;
};

/// A tier below RAM, as the cache sees it.
class ColdStore {
 public:
  virtual ~ColdStore() = default;

  virtual Tier tier() const = 0;

  /// Starts to keep whatever it lacks of the snapshot, once the work queued so far has run. It
  /// holds those blocks until it has written them.
  virtual void save(const Snapshot& snapshot) = 0;
  /// Releases the blocks of the saves that have finished. Returns whether any is still running.
  virtual bool is_saving() = 0;
  /// Waits for the oldest save. Returns false if there was none.
  virtual bool await_save() = 0;
  /// Of the blocks that its saves hold, and the cache no longer does.
  virtual uint64_t overdue_bytes() const = 0;
  /// It is ready once the saves so far have ended. Only a store that others share gives one.
  virtual std::shared_future<void> end_of_saves() { return {}; }

  /// Starts to find out what `find` needs to know of these tokens. Returns whether it knows.
  virtual bool inquire(const Inquiry&) { return true; }
  /// The answer to that inquiry is no longer needed.
  virtual void forget(std::string_view /*salt*/, std::span<const TokenId>) {}
  /// The deepest point to resume from, up to `limit`.
  virtual ColdHit find(std::string_view salt, std::span<const TokenId> tokens,
                       int32_t limit) const = 0;
  /// Whether a restore of those tokens would have to wait for a save.
  virtual bool is_unwritten(std::string_view salt, std::span<const TokenId> tokens) const = 0;
  /// Starts to complete `prefix`, which has a length that `find` gave and may have some first
  /// pages. Returns false if `find` no longer gives that length. Throws OutOfMemory. One restore
  /// runs at a time, and its blocks must be kept until it has been finished or abandoned.
  virtual bool begin_restore(std::string_view salt, std::span<const TokenId> tokens,
                             Prefix& prefix) = 0;
  virtual bool is_restoring() const = 0;
  /// Waits for the restore. Returns false if an entry proved unusable, which `find` then no longer
  /// knows. Throws Unavailable.
  virtual bool finish_restore() = 0;
  /// Waits for it too, and ignores its outcome.
  virtual void abandon_restore() noexcept = 0;

  /// Whether restoring that many bytes is expected to be quicker than computing that many tokens.
  virtual bool beats_reading(uint64_t bytes, int32_t tokens) = 0;
  /// Reports a measured prefill, for `beats_reading`.
  virtual void note_prefill(int32_t tokens, double seconds) = 0;

  const ColdCounts& counts() const { return counts_; }

 protected:
  ColdCounts counts_;
};

}  // namespace reprise
