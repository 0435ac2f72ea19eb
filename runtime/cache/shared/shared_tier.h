#pragma once

#include <deque>
#include <map>
#include <set>

#include "runtime/cache/disk/block_memory.h"
#include "runtime/cache/disk/payload.h"
#include "runtime/cache/rate.h"
#include "runtime/cache/shared/crew.h"
#include "runtime/cache/shared/patient_store.h"
#include "runtime/cache/shared/search.h"

namespace reprise::shared {

/// The objects that a restore fetches at once.
inline constexpr int32_t kRestoreLanes = 16;

struct SharedSettings {
  disk::Identity identity;
  /// For one request, and for one lookup. Every other wait is a multiple of it.
  Clock::duration timeout = std::chrono::seconds(2);
  bool always_restores = false;
  /// Without them every call has ended when it returns, so the tier is deterministic.
  bool has_threads = true;
  /// See Crew.
  bool yields_cpu = false;
  /// If set, it decides in place of the rates that the tier measures.
  std::function<bool(uint64_t bytes, int32_t tokens)> beats_reading;
};

/// Keeps whole pages, and checkpoints at their ends, in a store that other replicas use too. An
/// object's name fixes its contents, so writers need no lock and readers no index.
class SharedTier final : public ColdStore {
 public:
  /// Without `memory` objects have no contents. All three must outlive the tier.
  SharedTier(ObjectStore& store, Heap& heap, disk::BlockMemory* memory, SharedSettings settings);

  Tier tier() const override { return Tier::kRemote; }
  void save(const Snapshot& snapshot) override;
  bool is_saving() override;
  bool await_save() override;
  uint64_t overdue_bytes() const override;
  std::shared_future<void> end_of_saves() override;

  bool inquire(const Inquiry& inquiry) override;
  void forget(std::string_view salt, std::span<const TokenId> tokens) override;
  ColdHit find(std::string_view salt, std::span<const TokenId> tokens,
               int32_t limit) const override;
  bool is_unwritten(std::string_view, std::span<const TokenId>) const override { return false; }
  bool begin_restore(std::string_view salt, std::span<const TokenId> tokens,
                     Prefix& prefix) override;
  bool is_restoring() const override { return !is_ready(restore_.seconds); }
  bool finish_restore() override;
  void abandon_restore() noexcept override { restore_.seconds.wait(); }
  /// `inquire` has weighed that already.
  bool beats_reading(uint64_t, int32_t) override { return true; }
  void note_prefill(int32_t tokens, double seconds) override { computing_.note(tokens, seconds); }

  /// Of all lookups and restores so far.
  int64_t round_trips() const { return round_trips_; }

 private:
  /// One object, with the blocks of its whole payload.
  struct Transfer {
    ObjectHead head;
    std::vector<disk::Extent> extents;
    /// What the store has under its name has proved damaged.
    bool overwrites = false;
  };

  struct Save {
    /// The blocks, which must not be reused, with their sizes. Only the tier's thread may release
    /// them.
    std::vector<std::pair<BlockRef, uint64_t>> held;
    std::future<bool> has_succeeded;
  };

  struct Question {
    std::string salt;
    std::vector<TokenId> tokens;
    /// Element i is that of the first i pages.
    std::shared_ptr<const std::vector<Key>> keys;
    /// With the seconds that it took.
    std::future<std::pair<Found, double>> answer;
    ColdHit hit;
    Clock::time_point asked_at;
  };

  struct Restore {
    uint64_t question = 0;
    uint64_t bytes = 0;
    std::future<double> seconds;
  };

  using Lanes = std::vector<std::unique_ptr<disk::Lane>>;

  Lanes open_lanes(int32_t count) const;
  int32_t threads(int32_t count) const { return settings_.has_threads ? count : 0; }
  std::vector<Key> keys_of(std::string_view salt, std::span<const TokenId> tokens) const;
  /// Of the first piece.
  ObjectHead head_for(ObjectKind kind, std::span<const Key> keys, int32_t page) const;
  /// The kind of each block of a payload, in order.
  std::vector<BlockKind> blocks_of(const ObjectHead& head) const;
  /// Appends a transfer for each piece, the first last.
  void add_transfers(ObjectHead head, std::span<const Place> blocks,
                     std::vector<Transfer>& to) const;
  Clock::time_point deadline_for(std::span<const Transfer> transfers) const;
  /// Returns false if the store failed, and then leaves it alone for a while.
  bool attempt(Respite& respite, const char* verb, const std::function<void()>& work);

  bool is_known(const ObjectHead& head) const;
  void note_known(const ObjectHead& head);
  void upload(const Transfer& transfer, int32_t lane, Clock::time_point deadline);
  void upload_all(std::span<const Transfer> transfers);

  const Question* question_of(std::string_view salt, std::span<const TokenId> tokens) const;
  void ask(const Inquiry& inquiry);
  std::pair<Found, double> look_up(std::span<const Key> keys, int32_t held);
  bool is_worth_it(const Inquiry& inquiry, int32_t pages, double lookup_seconds);
  void download(const Transfer& transfer, int32_t lane, Clock::time_point deadline,
                const std::function<void()>& await_blocks);

  PatientStore store_;
  Heap& heap_;
  disk::BlockMemory* memory_;
  SharedSettings settings_;
  std::string folder_;
  /// A store that is full can still be read.
  Respite reading_respite_;
  Respite writing_respite_;
  Lanes read_lanes_;
  Lanes write_lanes_;
  std::atomic<int64_t> round_trips_ = 0;
  /// Only the saver's thread uses it.
  bool has_described_identity_ = false;

  // Only the tier's thread uses these.
  /// What the store had, or was about to get, a short while ago. Objects expire, so it is emptied
  /// now and then.
  std::set<std::pair<Key, ObjectKind>> known_;
  Clock::time_point known_since_ = Clock::now();
  std::set<std::string> damaged_;
  /// The oldest comes first.
  std::deque<Save> saves_;
  /// By a hash of the salt and the tokens.
  std::map<uint64_t, Question> questions_;
  Restore restore_;
  Rate looking_up_;
  Rate restoring_;
  Rate computing_;

  // These come last, so their jobs end while all that they use is alive. The jobs of the last three
  // share their work out among the first three.
  Crew probers_;
  Crew readers_;
  Crew writers_;
  Crew searchers_;
  Crew restorer_;
  Crew saver_;
};

}  // namespace reprise::shared
