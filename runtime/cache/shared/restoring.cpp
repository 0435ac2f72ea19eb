// SharedTier's lookups and restores.

#include "kernels/support/format.h"
#include "runtime/cache/disk/transfer.h"
#include "runtime/cache/page_event.h"
#include "runtime/cache/shared/shared_tier.h"
#include "runtime/support/log.h"

namespace reprise::shared {
namespace {

/// The store has answered, with nothing or with something else.
class BadObject : public Error {
 public:
  BadObject(std::string its_name, const std::string& cause)
      : Error(cause), name(std::move(its_name)) {}

  std::string name;
};

uint64_t question_hash(std::string_view salt, std::span<const TokenId> tokens) {
  return page_hash(root_hash(salt), tokens);
}

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

const SharedTier::Question* SharedTier::question_of(std::string_view salt,
                                                    std::span<const TokenId> tokens) const {
  if (questions_.empty()) return nullptr;
  const auto found = questions_.find(question_hash(salt, tokens));
  const bool is_own = found != questions_.end() && found->second.salt == salt &&
                      std::ranges::equal(found->second.tokens, tokens);
  return is_own ? &found->second : nullptr;
}

bool SharedTier::is_worth_it(const Inquiry& inquiry, int32_t pages, double lookup_seconds) {
  if (settings_.always_restores || inquiry.insists) return true;
  const StateLayout& layout = heap_.layout();
  const uint64_t bytes = (pages - inquiry.held / kPageRows) * layout.block_bytes(BlockKind::kPage) +
                         layout.checkpoint_bytes();
  const int32_t tokens = pages * kPageRows - inquiry.held;
  if (settings_.beats_reading) return settings_.beats_reading(bytes, tokens);
  if (computing_.per_second() == 0 ||
      lookup_seconds + restoring_.seconds_for(static_cast<double>(bytes)) <
          computing_.seconds_for(tokens))
    return true;
  looking_up_.relax();
  restoring_.relax();
  return false;
}

bool SharedTier::inquire(const Inquiry& inquiry) {
  const uint64_t hash = question_hash(inquiry.salt, inquiry.tokens);
  if (!questions_.contains(hash)) {
    const int32_t pages = inquiry.limit / kPageRows;
    if (pages * kPageRows <= inquiry.held || reading_respite_.is_on() ||
        !is_worth_it(inquiry, pages, looking_up_.seconds_for(1)))
      return true;
    ask(inquiry);
  }
  Question& question = questions_.at(hash);
  question.asked_at = Clock::now();
  if (!question.answer.valid()) return true;
  if (!is_ready(question.answer)) return false;
  const auto [found, seconds] = question.answer.get();
  if (seconds > 0) looking_up_.note(1, seconds);
  question.hit = {found.pages * kPageRows, found.resumable * kPageRows};
  if (question.hit.position > inquiry.held && !is_worth_it(inquiry, found.resumable, 0))
    question.hit = {question.hit.matched, 0, /*is_slow=*/true};
  return true;
}

void SharedTier::ask(const Inquiry& inquiry) {
  // A request that waits asks again with every step, so these were cancelled.
  std::erase_if(questions_, [stale = Clock::now() - 5 * settings_.timeout](const auto& entry) {
    return entry.second.asked_at < stale;
  });
  const auto keys = std::make_shared<const std::vector<Key>>(
      keys_of(inquiry.salt, inquiry.tokens.first(inquiry.limit)));
  const auto answer = [this, keys, held = inquiry.held / kPageRows,
                       latest = Clock::now() + settings_.timeout](int32_t) {
    // A crowd of lookups is no fault of the store's.
    return Clock::now() < latest ? look_up(*keys, held) : std::pair<Found, double>();
  };
  questions_[question_hash(inquiry.salt, inquiry.tokens)] = {
      std::string(inquiry.salt),
      {inquiry.tokens.begin(), inquiry.tokens.end()},
      keys,
      searchers_.submit(answer)};
}

std::pair<Found, double> SharedTier::look_up(std::span<const Key> keys, int32_t held) {
  const Clock::time_point start = Clock::now();
  const auto probe = [&](ObjectKind kind, std::span<const int32_t> pages) {
    ++round_trips_;
    std::vector<char> answers(pages.size());
    probers_.for_each(pages.size(), [&](size_t i, int32_t) {
      const ObjectHead head{.kind = kind, .key = keys[pages[i]]};
      answers[i] = store_.has(folder_ + head.name(), start + settings_.timeout) ? 1 : 0;
    });
    return answers;
  };
  Found found;
  const bool is_answered = attempt(reading_respite_, "read from", [&] {
    found = search(held, static_cast<int32_t>(keys.size()) - 1, heap_.layout().needs_checkpoints(),
                   probe);
  });
  return {found, is_answered ? seconds_since(start) : 0};
}

void SharedTier::forget(std::string_view salt, std::span<const TokenId> tokens) {
  if (!questions_.empty()) questions_.erase(question_hash(salt, tokens));
}

ColdHit SharedTier::find(std::string_view salt, std::span<const TokenId> tokens,
                         int32_t limit) const {
  const Question* question = question_of(salt, tokens);
  if (question == nullptr) return {};
  return question->hit.position <= limit ? question->hit : ColdHit{question->hit.matched};
}

bool SharedTier::begin_restore(std::string_view salt, std::span<const TokenId> tokens,
                               Prefix& prefix) {
  const Question* question = question_of(salt, tokens);
  if (question == nullptr || question->hit.position != prefix.length) return false;
  const StateLayout& layout = heap_.layout();
  const int32_t pages = prefix.length / kPageRows;
  std::vector<Transfer> transfers;
  if (layout.needs_checkpoints()) {
    const ObjectHead head = head_for(ObjectKind::kCheckpoint, *question->keys, pages);
    prefix.open_rows.first = prefix.length;
    prefix.window_rows.first = layout.first_row(BlockKind::kWindowRow, prefix.length);
    std::vector<Place> blocks;
    for (const BlockKind kind : blocks_of(head)) {
      const BlockRef& block = blocks.emplace_back(Place{heap_.allocate(kind)}).block;
      kind == BlockKind::kState ? void(prefix.state = block)
                                : prefix.window_rows.blocks.push_back(block);
    }
    add_transfers(head, blocks, transfers);
  }
  for (auto held = static_cast<int32_t>(prefix.pages.size());
       layout.has(BlockKind::kPage) && held < pages; ++held) {
    const Place page{prefix.pages.emplace_back(heap_.allocate_page(held))};
    page.block->filled = kPageRows;
    add_transfers(head_for(ObjectKind::kPage, *question->keys, held + 1), {&page, 1}, transfers);
  }

  restore_ = {question_hash(salt, tokens)};
  for (const Transfer& transfer : transfers) {
    restore_.bytes += transfer.head.piece_bytes();
    note_known(transfer.head);
  }
  ++round_trips_;
  // Queued work may still use blocks that have just been freed.
  restore_.seconds =
      restorer_.submit([this, own = std::move(transfers),
                        await_blocks = memory_ != nullptr ? memory_->fence() : [] {}](int32_t) {
        const Clock::time_point start = Clock::now();
        const Clock::time_point deadline = deadline_for(own);
        const auto fetch = [&](size_t index, int32_t lane) {
          download(own[index], lane, deadline, await_blocks);
        };
        if (!attempt(reading_respite_, "read from", [&] { readers_.for_each(own.size(), fetch); }))
          throw Unavailable("the store has failed");
        return seconds_since(start);
      });
  return true;
}

void SharedTier::download(const Transfer& transfer, int32_t lane, Clock::time_point deadline,
                          const std::function<void()>& await_blocks) {
  const ObjectHead& head = transfer.head;
  std::span<std::byte> object;
  if (memory_ != nullptr)
    object = {read_lanes_[lane]->staging(), sizeof(head) + head.piece_bytes()};
  const std::optional<size_t> bytes = store_.get(folder_ + head.name(), object, deadline);
  try {
    if (!bytes) fail("it is missing");
    if (memory_ == nullptr) return;
    if (*bytes > object.size()) fail("it is too long");
    if (checked_head_of(object.first(*bytes)) != head) fail("it is another object");
  } catch (const Error& error) {
    throw BadObject(head.name(), error.what());
  }
  await_blocks();
  disk::scatter_piece(transfer.extents, head.piece, object.subspan(sizeof(head)).data(),
                      *read_lanes_[lane]);
}

// After a failure the request goes without this tier, so that it waits for it only once.
bool SharedTier::finish_restore() {
  constexpr size_t kMostDamaged = 1 << 12;
  try {
    const double seconds = restore_.seconds.get();
    counts_.read_bytes += static_cast<int64_t>(restore_.bytes);
    restoring_.note(static_cast<double>(restore_.bytes), seconds);
    return true;
  } catch (const BadObject& error) {
    log_warning(text("{}/{}{} is not used, and its tokens are read again: {}", store_.location(),
                     folder_, error.name, error.what()));
    ++counts_.failures;
    if (damaged_.size() == kMostDamaged) damaged_.clear();
    damaged_.insert(error.name);
  } catch (const Unavailable& error) {
    log_debug(error.what());
  }
  known_.clear();
  if (const auto found = questions_.find(restore_.question); found != questions_.end())
    found->second.hit = {};
  return false;
}

}  // namespace reprise::shared
