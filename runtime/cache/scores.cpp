// How PrefixCache values its entries. A score is the clock at an entry's last use plus the
// logarithm of its worth, and the lowest score is evicted first.

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "runtime/cache/prefix_cache.h"

namespace reprise {
namespace {

constexpr double kAnyWorth = 1e30;

Purpose purpose_of(Reason reason) { return static_cast<Purpose>(reason); }

/// Whether other requests than its own conversation's rely on the checkpoint.
bool is_shared(const Checkpoint& checkpoint) { return checkpoint.visitors() > 1; }

/// Whether a turn ended within the 64 tokens up to `fork`, and has just been continued.
bool follows_turn(const CacheNode& fork) {
  for (const CacheNode* node = &fork; node != nullptr && node->end + kChunkRows > fork.end;
       node = node->parent) {
    if (node->purpose >= Purpose::kPromptEnd) return true;
    if (node->purpose == Purpose::kBoundary && node->checkpoint && node->checkpoint->mounts == 1)
      return true;
  }
  return false;
}

/// Whether a prompt or an answer that went on from `node` ended within `tokens` of it.
bool is_near_end(const CacheNode& node, int32_t tokens) {
  const CacheNode* next = &node;
  while (next != nullptr && next->end <= node.end + tokens && !next->prompt_end)
    next = next->child(next->latest_child);
  return next == nullptr || next->end <= node.end + tokens;
}

}  // namespace

void PrefixCache::name_purpose(CacheNode& node, const Deposit& deposit) {
  Checkpoint& checkpoint = *node.checkpoint;
  checkpoint.gain = node.end;
  if (checkpoint.reason < Reason::kBoundary) return;
  node.purpose = purpose_of(checkpoint.reason);
  if (checkpoint.reason == Reason::kBoundary) return;
  const bool is_end = checkpoint.reason == Reason::kEnd;
  if (is_end && deposit.turn_start > 0 && node.end > deposit.turn_start)
    node.purpose = Purpose::kAnswerEnd;
  if (is_end && node.end == deposit.latest_boundary) node.purpose = Purpose::kHeaderEnd;

  const CacheNode* before = node.parent;
  const auto is_relied_on = [&](const Checkpoint& earlier) {
    return earlier.reason >= Reason::kBoundary &&
           (is_end ? is_shared(earlier) : earlier.mounts > 0);
  };
  while (before->parent != nullptr && !(before->checkpoint && is_relied_on(*before->checkpoint)))
    before = before->parent;
  checkpoint.gain = node.end - before->end;
  // Each turn parts from the one before a few tokens after its mount, which says nothing of forks.
  if (!is_end && checkpoint.gain < kChunkRows) {
    node.purpose = Purpose::kBoundary;
  } else {
    payoff_.note_stored(*node.purpose);
  }
}

// Tells the payoff where the lookup would resume if no checkpoint had ever been dropped or
// declined.
void PrefixCache::credit(const Lookup& lookup) {
  if (!needs_checkpoints()) return;
  const CachePath path = path_of(lookup.salt, lookup.tokens);
  if (path.nodes.empty()) return;
  const CacheNode& last = *path.nodes.back();
  const auto rest = lookup.tokens.subspan(path.matched);
  if (last.end == path.matched && !last.lost_answer.empty() &&
      std::ranges::mismatch(last.lost_answer, rest).in1 == last.lost_answer.end())
    return payoff_.note_mounted(Purpose::kAnswerEnd);

  const int32_t reach = std::min(path.matched, lookup.limit);
  const CacheNode* deepest = nullptr;
  int32_t before = 0;
  for (const CacheNode* node : path.nodes) {
    if (!node->purpose || node->end > reach) continue;
    before = deepest != nullptr ? deepest->end : 0;
    deepest = node;
  }
  if (deepest != nullptr && (!deepest->checkpoint || deepest->checkpoint->mounts == 0)) {
    deepest->purpose == Purpose::kBoundary
        ? payoff_.note_saved(Purpose::kBoundary, deepest->end - before)
        : payoff_.note_mounted(*deepest->purpose);
  }
  const int32_t named = deepest != nullptr ? deepest->end : 0;
  const int32_t rung = std::max(ladder().every > 0 ? reach - reach % ladder().every : 0, named);
  payoff_.note_saved(Purpose::kRung, rung - named);
  if (const int32_t tail = reach - reach % kChunkRows;
      tail > rung && is_near_end(last, ladder().tail))
    payoff_.note_saved(Purpose::kTail, tail - rung);
}

void PrefixCache::note_loss(const CacheNode& node) {
  if (!node.checkpoint || node.checkpoint->reason >= Reason::kFork) return;
  const Mark mark{node.end, node.checkpoint->reason};
  payoff_.note_lost(purpose_of(mark.reason), ladder().worth(mark));
}

bool PrefixCache::takes(Mark mark) {
  const uint64_t bytes = heap_.layout().checkpoint_bytes();
  const double score = clock_ + std::log2(worth_of(mark));
  const auto stays = [&](bool has_room, const CacheEntry* lowest) {
    return has_room || (lowest != nullptr && score > lowest->rank.score);
  };
  const bool may_be_saved =
      !cold_.empty() && (mark.reason == Reason::kBoundary || mark.position % kColdRung == 0);
  if (may_be_saved ||
      stays(device_bytes() + bytes <= settings_.device_bytes, ranking_.lowest_on_device()) ||
      (pays_for_ram(mark) &&
       stays(ram_bytes() + bytes <= settings_.ram_bytes, ranking_.lowest_in_ram())))
    return true;
  payoff_.note_lost(purpose_of(mark.reason), ladder().worth(mark));
  return false;
}

// Copying a token's pages to RAM and back takes about a 64th as long as computing them.
bool PrefixCache::pays_for_ram(Mark mark) const {
  return mark.reason >= Reason::kFork || payoff_.factor(purpose_of(mark.reason)) >= 0.5 ||
         worth_of(mark) >= kEndWorth / 64.0;
}

// A short branch that the next turn has passed by, such as an answer whose thinking the template
// dropped, saves no more than its own length. It regains its worth if it is used again.
void PrefixCache::set_aside(CacheNode& fork) {
  constexpr size_t kLongest = 128;
  if (fork.children.empty() || !follows_turn(fork)) return;
  std::vector<CacheNode*> branch;
  for (CacheNode* node = fork.child(fork.latest_child); node != nullptr;
       node = node->child(node->latest_child)) {
    if (branch.size() == kLongest) return;
    branch.push_back(node);
  }
  for (CacheNode* node : branch) {
    if (!node->checkpoint) continue;
    ranking_.rescore(*node->checkpoint,
                     score_of(*node->checkpoint, std::max(node->end - fork.end, kChunkRows)));
  }
}

// Lowers the claim of the checkpoints that the deposit has grown past.
void PrefixCache::age(const CachePath& path, const Deposit& deposit) {
  const int32_t prompt_end = deposit.turn_start + 1;
  for (CacheNode* node : path.nodes) {
    if (deposit.turn_start > 0 && node->start() < prompt_end && prompt_end <= node->end)
      node->prompt_end = std::min(node->prompt_end.value_or(prompt_end), prompt_end);
    // Without checkpoints, saving a later point saves this one too.
    if (!needs_checkpoints() && node != path.nodes.back())
      unsaved_.erase(std::exchange(node->unsaved, 0));
    if (!node->checkpoint || node == path.nodes.back()) continue;
    Reason& reason = node->checkpoint->reason;
    if (reason == Reason::kEnd && node->end < deposit.turn_start &&
        node->end != deposit.latest_boundary) {
      reason = Reason::kBoundary;
      node->purpose = Purpose::kBoundary;
      // A disk that has fallen behind skips the ends that have been continued.
      // For the shared tier, the page's end before this turn's own stands for it.
      const auto stands_for = [&](int32_t end) { return node->end == end / kPageRows * kPageRows; };
      const bool is_shared = wants_page_ends() && (stands_for(deposit.turn_start) ||
                                                   stands_for(deposit.latest_boundary));
      if (!is_shared && std::ranges::count(deposit.lasting_boundaries, node->end) == 0)
        unsaved_.erase(std::exchange(node->unsaved, 0));
    }
    // A prompt keeps its own tail however long the answer, since the next one may be an edit of it.
    const int32_t length =
        node->end <= deposit.turn_start ? prompt_end : static_cast<int32_t>(deposit.tokens.size());
    if (reason == Reason::kTail && !ladder().is_in_tail(node->end, length)) drop(*node->checkpoint);
  }
}

// The clock advances by one each time that the cache's capacity in bytes has come in. So an entry
// of twice the worth stays one turnover longer, and even the worthiest is evicted in the end.
void PrefixCache::touch(const CachePath& path, int32_t end) {
  const auto capacity = static_cast<double>(settings_.device_bytes + settings_.ram_bytes + 1);
  clock_ = static_cast<double>(store_.adopted_bytes() + ++touches_ * kBlockUnit) / capacity;
  // No checkpoint outranks the pages before it.
  double highest = page_score();
  for (CacheNode* node : path.nodes | std::views::reverse) {
    if (node->start() >= end) continue;
    node->parent->latest_child = node->tokens[0];
    if (node->checkpoint) {
      node->checkpoint->used_at = clock_;
      const double score = score_of(*node->checkpoint, kAnyWorth);
      ranking_.rescore(*node->checkpoint, score);
      highest = std::max(highest, score);
    }
    highest = std::max(highest, node->page.rank.score);
    ranking_.rescore(node->page, highest);
  }
}

double PrefixCache::page_score() const { return clock_ + std::log2(kEndWorth); }

double PrefixCache::worth_of(Mark mark) const {
  return std::min(ladder().worth(mark) * payoff_.factor(purpose_of(mark.reason)), kEndWorth / 2.0);
}

double PrefixCache::worth_of(const Checkpoint& checkpoint) const {
  const CacheNode& node = *checkpoint.node;
  // A fork right after a mount is valued as a boundary.
  const Mark mark{node.end, std::min(checkpoint.reason, Reason::kBoundary)};
  if (checkpoint.reason < Reason::kFork || node.purpose < Purpose::kFork) return worth_of(mark);
  return std::max(payoff_.worth_of_saving(checkpoint.gain) * payoff_.factor(*node.purpose),
                  checkpoint.reason == Reason::kFork ? worth_of(mark) : 0);
}

double PrefixCache::score_of(const Checkpoint& checkpoint, double most_worth) const {
  const auto state_bytes = static_cast<double>(heap_.layout().checkpoint_bytes());
  double bytes = 0;
  for (const Held& block : checkpoint.blocks)
    bytes += static_cast<double>(store_.bytes_of(block->kind));
  const double size = std::max(bytes / state_bytes, 1.0);
  const double score =
      checkpoint.used_at + std::log2(std::min(worth_of(checkpoint), most_worth) / size);
  if (!is_shared(checkpoint)) return score;
  // Every turn's end is mounted once. What is mounted again and again is a shared prefix.
  const double worth =
      payoff_.worth_of_saving(checkpoint.gain) * std::min(checkpoint.visitors(), 16);
  return std::max(score, checkpoint.mounted_at + std::log2(worth / size));
}

}  // namespace reprise
