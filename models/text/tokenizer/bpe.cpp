#include "models/text/tokenizer/bpe.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

namespace reprise::tokenization {
namespace {

uint64_t hash_of(int32_t left, int32_t right) { return static_cast<uint64_t>(left) << 32 | right; }

auto is_rule_for(const std::vector<Merges::Rule>& rules, int32_t left, int32_t right) {
  return [&rules, left, right](int32_t rank) {
    return rules[rank].left == left && rules[rank].right == right;
  };
}

}  // namespace

Merges::Merges(std::vector<Rule> rules) : rules_(std::move(rules)), index_(rules_.size()) {
  for (int32_t rank = 0; rank < std::ssize(rules_); ++rank) {
    const Rule& rule = rules_[rank];
    index_.put(hash_of(rule.left, rule.right), is_rule_for(rules_, rule.left, rule.right), rank);
  }
}

int32_t Merges::rank(int32_t left, int32_t right) const {
  return index_.find(hash_of(left, right), is_rule_for(rules_, left, right));
}

void Merger::push(int32_t id) {
  const auto position = static_cast<int32_t>(symbols_.size());
  symbols_.push_back({id, position == 0 ? kNone : position - 1, kNone, kNone});
  if (position == 0) return;
  symbols_[position - 1].next = position;
  update_rank(position - 1);
}

void Merger::finish(std::vector<int32_t>& ids) {
  constexpr size_t kLongestScannedWord = 128;
  if (symbols_.empty()) return;
  if (symbols_.size() <= kLongestScannedWord) {
    merge_by_scanning();
  } else {
    merge_by_rank();
  }
  for (int32_t at = 0; at != kNone; at = symbols_[at].next) ids.push_back(symbols_[at].id);
  symbols_.clear();
}

// Quadratic, but the quickest way for a word of ordinary length.
void Merger::merge_by_scanning() {
  // As an unsigned number, kNone comes after every rank.
  const auto order = [](const Symbol& symbol) { return static_cast<uint32_t>(symbol.rank); };
  while (true) {
    const auto best = std::ranges::min_element(symbols_, {}, order);
    if (best->rank == kNone) return;
    merge_at(static_cast<int32_t>(best - symbols_.begin()));
  }
}

// One queue of positions for each rank, so that the work for a merge does not grow with the word as
// it would in a heap of all pairs. A merge makes only longer pairs than its own, so a queue that is
// being emptied gains nothing, and is sorted once.
void Merger::merge_by_rank() {
  struct Queue {
    std::vector<int32_t> positions;
    size_t taken = 0;
  };
  std::map<int32_t, Queue> queues;
  const auto enqueue = [&](int32_t position) {
    if (position == kNone || symbols_[position].rank == kNone) return;
    queues[symbols_[position].rank].positions.push_back(position);
  };
  for (int32_t position = 0; position < std::ssize(symbols_); ++position) enqueue(position);
  while (!queues.empty()) {
    const int32_t rank = queues.begin()->first;
    Queue& queue = queues.begin()->second;
    if (queue.taken == 0 && !std::ranges::is_sorted(queue.positions)) {
      std::ranges::stable_sort(queue.positions);
    }
    const int32_t position = queue.positions[queue.taken++];
    if (queue.taken == queue.positions.size()) queues.erase(queues.begin());
    if (symbols_[position].rank != rank) continue;  // An earlier merge took one of the two.
    merge_at(position);
    enqueue(symbols_[position].previous);
    enqueue(position);
  }
}

void Merger::merge_at(int32_t position) {
  Symbol& left = symbols_[position];
  Symbol& right = symbols_[left.next];
  left.id = merges_.merged(left.rank);
  left.next = right.next;
  right.rank = kNone;
  if (left.next != kNone) symbols_[left.next].previous = position;
  if (left.previous != kNone) update_rank(left.previous);
  update_rank(position);
}

void Merger::update_rank(int32_t position) {
  Symbol& symbol = symbols_[position];
  symbol.rank = symbol.next == kNone ? kNone : merges_.rank(symbol.id, symbols_[symbol.next].id);
}

}  // namespace reprise::tokenization
