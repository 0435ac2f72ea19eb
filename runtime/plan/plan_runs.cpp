#include "runtime/plan/plan_runs.h"

#include <algorithm>
#include <utility>

#include "kernels/support/format.h"
#include "runtime/cache/prefix_cache.h"
#include "runtime/plan/merge.h"

namespace reprise {
namespace {

// Fewer tokens than this are computed again sooner than a checkpoint of them pays.
constexpr int32_t kLeastCachedTokens = 32;

void check_tokens(std::span<const TokenId> tokens, int32_t vocabulary) {
  for (const TokenId token : tokens) {
    if (token >= 0 && token < vocabulary) continue;
    fail("token id {} is out of range; the vocabulary has {} entries", token, grouped(vocabulary));
  }
}

// Where scoring starts depends on the tokens alone, and not on which of them the plan shares.
std::vector<int32_t> first_scored_positions(const Plan& tree) {
  const Plan merged = merge_prefixes(tree);
  // The first is the length of the empty sequence.
  std::vector<int32_t> lengths = {0};
  for (const PlanNode& node : merged.nodes)
    lengths.push_back(lengths[node.parent + 1] + static_cast<int32_t>(node.piece.tokens.size()));
  std::vector<int32_t> positions;
  positions.reserve(merged.results.size());
  for (const PlanResult& result : merged.results) positions.push_back(lengths[result.from + 1]);
  return positions;
}

}  // namespace

PlanRuns::PlanRuns(const BoundPlan& bound, const Geometry& geometry, int32_t context)
    : tree_(tree_of(bound.plan)),
      salt_(cache_scope(bound.cache_salt, bound.adapter.get())),
      nodes_(tree_.nodes.size()) {
  measure(geometry, context);
  first_scored_ = first_scored_positions(tree_);
  for (size_t i = 0; i < nodes_.size(); ++i)
    apply_image_keys(bound.images, nodes_[i].start, tree_.nodes[i].piece.tokens);
  place_reads(geometry);
}

void PlanRuns::measure(const Geometry& geometry, int32_t context) {
  int32_t longest = 0;
  int64_t in_heads = 0;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const PlanNode& planned = tree_.nodes[i];
    if (!planned.piece.is_tokens()) fail("the plan has not been bound");
    check_tokens(planned.piece.tokens, geometry.vocabulary);
    Node& node = nodes_[i];
    node.start = planned.parent == kNoNode ? 0 : nodes_[planned.parent].end;
    node.end = node.start + static_cast<int32_t>(planned.piece.tokens.size());
    node.first_scored = node.end;
    longest = std::max(longest, node.end);
    // Each head is spelled out whole, for the cache.
    if (planned.is_head)
      check_limit("tokens in the sequences of its heads", in_heads += node.end,
                  plan_limits::kTokens);
  }
  if (longest > context) {
    throw Error(
        text("the prompt has {} tokens; ‹context› is {}", grouped(longest), grouped(context)),
        ErrorCode::kContextExceeded);
  }
}

void PlanRuns::place_reads(const Geometry& geometry) {
  int64_t scored = 0;
  outcome_.results.resize(tree_.results.size());
  for (size_t i = 0; i < tree_.results.size(); ++i) {
    const PlanResult& result = tree_.results[i];
    const bool is_scored = result.kind == PlanResult::Kind::kLogprobs;
    const int32_t first = first_scored_[i];
    if (is_scored ? first == 0 : result.node == kNoNode) {
      fail("the prompt before {} is empty, or its only token joins what follows",
           printable(result.name));
    }
    Node& last = nodes_[result.node];
    outcome_.prompt_tokens += last.end;
    if (is_scored) {
      check_limit("tokens to score", scored += last.end - first, plan_limits::kTokens);
      for (int32_t at = result.node; at != kNoNode && nodes_[at].end > first;
           at = tree_.nodes[at].parent) {
        Node& node = nodes_[at];
        node.first_scored = std::clamp(first, node.start, node.first_scored);
        node.logprobs.resize(node.end - node.start);
      }
      continue;
    }
    ResultValues& answer = outcome_.results[i];
    if (result.kind == PlanResult::Kind::kHidden) {
      answer.values.resize(geometry.hidden);
      last.reads.push_back({last.end - 1, kNoToken, answer.values.data()});
      continue;
    }
    check_tokens(result.labels, geometry.vocabulary);
    answer.tokens = result.labels;
    answer.values.resize(result.labels.size());
    for (size_t j = 0; j < result.labels.size(); ++j)
      last.reads.push_back({last.end - 1, result.labels[j], &answer.values[j]});
  }
  // A token is scored by the row before it, which for a node's first is its parent's.
  for (size_t i = 0; i < nodes_.size(); ++i) {
    Node& node = nodes_[i];
    const PlanNode& planned = tree_.nodes[i];
    for (int32_t j = node.first_scored - node.start; j < node.end - node.start; ++j) {
      Node& scorer = j == 0 ? nodes_[planned.parent] : node;
      scorer.reads.push_back({node.start + j - 1, planned.piece.tokens[j], &node.logprobs[j]});
    }
  }
  for (Node& node : nodes_) std::ranges::stable_sort(node.reads, {}, &RowRead::position);
}

std::vector<TokenId> PlanRuns::opening() const {
  if (nodes_.empty()) return {};
  std::vector<int32_t> children(nodes_.size());
  for (const PlanNode& node : tree_.nodes) {
    if (node.parent != kNoNode) ++children[node.parent];
  }
  // Nothing that is scored is cached.
  for (const PlanResult& result : tree_.results) {
    if (result.from != kNoNode) children[result.from] = 0;
  }
  int32_t last = 0;
  for (int32_t node = 1; node < std::ssize(nodes_) && children[last] == 1; ++node) {
    if (tree_.nodes[node].parent == last) last = node;
  }
  return tokens_between(tree_, kNoNode, last);
}

std::vector<std::vector<TokenId>> PlanRuns::heads() const {
  std::vector<std::vector<TokenId>> sequences;
  for (int32_t node = 0; node < std::ssize(nodes_); ++node) {
    if (tree_.nodes[node].is_head) sequences.push_back(tokens_between(tree_, kNoNode, node));
  }
  return sequences;
}

int64_t PlanRuns::tokens() const {
  int64_t all = 0;
  for (const Node& node : nodes_) all += node.end - node.start;
  return all;
}

int64_t PlanRuns::head_tokens() const {
  int64_t tokens = 0;
  std::vector<bool> is_in_head(nodes_.size());
  for (size_t i = nodes_.size(); i-- > 0;) {
    const PlanNode& node = tree_.nodes[i];
    if (!node.is_head && !is_in_head[i]) continue;
    tokens += std::ssize(node.piece.tokens);
    if (node.parent != kNoNode) is_in_head[node.parent] = true;
  }
  return tokens;
}

void PlanRuns::mount(PrefixCache* cache, const MountObserver& on_mount) {
  if (cache != nullptr) find_cached(*cache);
  find_needed_rows(cache, on_mount);
  for (int32_t i = 0; i < std::ssize(nodes_); ++i) {
    Node& node = nodes_[i];
    if (node.needed_end == node.start) continue;
    PlannedRun& run = run_for(i);
    const auto tokens = std::span(tree_.nodes[i].piece.tokens)
                            .subspan(node.resume - node.start, node.needed_end - node.resume);
    run.tokens.insert(run.tokens.end(), tokens.begin(), tokens.end());
    if (cache != nullptr) std::ranges::copy(marks_of(i, *cache), std::back_inserter(run.marks));
    std::ranges::copy(std::exchange(node.reads, {}), std::back_inserter(run.reads));
    outcome_.computed_tokens += std::ssize(tokens);
    if (node.mounted) outcome_.cached_tokens += node.resume;
  }
}

void PlanRuns::find_cached(const PrefixCache& cache) {
  for (int32_t i = 0; i < std::ssize(nodes_); ++i) {
    Node& node = nodes_[i];
    const int32_t parent = tree_.nodes[i].parent;
    // A node that is scored whole has no row to skip, and most leaves are.
    const bool may_hit = parent == kNoNode ||
                         (nodes_[parent].cached == node.start && node.first_scored > node.start);
    if (!may_hit) continue;
    node.cached = cache.peek({.salt = salt_, .tokens = tokens_between(tree_, kNoNode, i)}).matched;
  }
}

// Children come first here, since a parent is needed only if one of them is not mounted.
void PlanRuns::find_needed_rows(PrefixCache* cache, const MountObserver& on_mount) {
  for (auto i = static_cast<int32_t>(nodes_.size()); i-- > 0;) {
    Node& node = nodes_[i];
    // Without a state to make, the rows after the last read serve nothing.
    node.needed_end = node.reads.empty() ? node.start : node.reads.back().position + 1;
    if (node.needed_children > 0 || tree_.nodes[i].keeps_state) node.needed_end = node.end;
    node.resume = node.start;
    if (node.needed_end == node.start) continue;
    if (cache != nullptr && node.cached > node.start) try_mount(i, *cache, on_mount);
    const int32_t parent = tree_.nodes[i].parent;
    if (!node.mounted && parent != kNoNode) ++nodes_[parent].needed_children;
  }
}

void PlanRuns::try_mount(int32_t index, PrefixCache& cache, const MountObserver& on_mount) {
  Node& node = nodes_[index];
  const std::vector<TokenId> tokens = tokens_between(tree_, kNoNode, index);
  Mount found = cache.mount({.salt = salt_,
                             .tokens = tokens,
                             .limit = node.first_read(),
                             .above = node.start,
                             .wants_tokens = on_mount != nullptr});
  if (found.hit.position == 0) return;
  node.resume = node.mounted.emplace(std::move(found.prefix)).length;
  if (on_mount) on_mount(*node.mounted, std::move(found.cached_tokens), tokens);
}

// A node goes on in its parent's run if no other branch needs rows and nothing came between.
PlannedRun& PlanRuns::run_for(int32_t index) {
  Node& node = nodes_[index];
  const PlanNode& planned = tree_.nodes[index];
  const Node* parent =
      node.mounted || planned.parent == kNoNode ? nullptr : &nodes_[planned.parent];
  const bool goes_on = parent != nullptr && parent->needed_children == 1 && !planned.is_apart &&
                       parent->run + 1 == std::ssize(runs_);
  if (!goes_on) {
    PlannedRun run{.mounted = node.mounted ? &*node.mounted : nullptr, .start = node.resume};
    if (parent != nullptr && runs_[parent->run].tokens.empty()) {
      run.mounted = runs_[parent->run].mounted;
    } else if (parent != nullptr) {
      run.parent = parent->run;
    }
    runs_.push_back(std::move(run));
    last_nodes_.emplace_back();
  }
  node.run = static_cast<int32_t>(runs_.size()) - 1;
  last_nodes_.back() = index;
  return runs_.back();
}

std::vector<Mark> PlanRuns::marks_of(int32_t index, const PrefixCache& cache) const {
  const Node& node = nodes_[index];
  const int32_t end = node.first_read();
  if (end - node.resume < (tree_.nodes[index].is_head ? 1 : kLeastCachedTokens)) return {};
  if (!cache.needs_checkpoints()) return {{end, Reason::kEnd}};
  const Mark own[] = {{end, Reason::kEnd}, {node.cached, Reason::kFork}};
  return cache.ladder().marks(node.resume, end, end, own);
}

std::vector<TokenId> PlanRuns::sequence_of(int32_t run) const {
  std::vector<TokenId> tokens = tokens_between(tree_, kNoNode, last_nodes_[run]);
  tokens.resize(runs_[run].end());
  return tokens;
}

PlanOutcome PlanRuns::outcome() const {
  PlanOutcome outcome = outcome_;
  for (size_t i = 0; i < outcome.results.size(); ++i) {
    const PlanResult& result = tree_.results[i];
    if (result.kind != PlanResult::Kind::kLogprobs) continue;
    ResultValues& answer = outcome.results[i];
    const int32_t first = first_scored_[i];
    answer.tokens.resize(nodes_[result.node].end - first);
    answer.values.resize(answer.tokens.size());
    for (int32_t at = result.node; at != kNoNode && nodes_[at].end > first;
         at = tree_.nodes[at].parent) {
      const Node& node = nodes_[at];
      const int32_t from = std::max(first, node.start);
      std::ranges::copy(std::span(tree_.nodes[at].piece.tokens).subspan(from - node.start),
                        answer.tokens.begin() + (from - first));
      std::ranges::copy(std::span(node.logprobs).subspan(from - node.start),
                        answer.values.begin() + (from - first));
    }
  }
  return outcome;
}

}  // namespace reprise
