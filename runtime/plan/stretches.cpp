#include "runtime/plan/stretches.h"

#include <algorithm>

#include "kernels/readout/readout.h"
#include "kernels/support/format.h"

namespace reprise {
namespace {

void check_tokens(std::span<const TokenId> tokens, int32_t vocabulary) {
  for (const TokenId token : tokens) {
    if (token >= 0 && token < vocabulary) continue;
    fail("token id {} is out of range; the vocabulary has {} entries", token, grouped(vocabulary));
  }
}

}  // namespace

void Stretches::add(const Plan& plan) {
  Added added{plan, std::vector<Node>(plan.nodes.size())};
  measure(added);
  place_asks(added);
  find_needs(added);
  cut(added);
  plans_.push_back(std::move(added));
}

void Stretches::measure(Added& added) const {
  for (size_t i = 0; i < added.nodes.size(); ++i) {
    const auto& [parent, piece, is_head] = added.plan.nodes[i];
    if (!piece.is_tokens() || piece.tokens.empty()) fail("the plan has not been bound");
    check_tokens(piece.tokens, geometry_.vocabulary);
    Node& node = added.nodes[i];
    node.start = parent == kNoNode ? 0 : added.nodes[parent].end;
    node.end = node.start + static_cast<int32_t>(piece.tokens.size());
  }
  const auto longest = std::ranges::max_element(added.nodes, {}, &Node::end);
  if (longest != added.nodes.end() && longest->end > context_) {
    fail("the prompt has {} tokens; --context is {}", grouped(longest->end), grouped(context_));
  }
}

void Stretches::place_asks(Added& added) const {
  const Plan& plan = added.plan;
  int64_t values = 0;
  added.outcome.results.resize(plan.results.size());
  for (size_t i = 0; i < plan.results.size(); ++i) {
    const PlanResult& result = plan.results[i];
    const bool is_scored = result.kind == PlanResult::Kind::kLogprobs;
    if ((is_scored ? result.from : result.node) == kNoNode) {
      fail("the prompt before {} is empty, or its only token joins what follows",
           printable(result.name));
    }
    Node& last = added.nodes[result.node];
    added.outcome.prompt_tokens += last.end;
    if (is_scored) {
      check_limit("tokens to score", values += last.end - added.nodes[result.from].end,
                  plan_limits::kTokens);
      for (int32_t at = result.node; at != result.from; at = plan.nodes[at].parent) {
        if (at == kNoNode) fail("the plan has not been merged");
        added.nodes[at].logprobs.resize(plan.nodes[at].piece.tokens.size());
      }
      continue;
    }
    check_tokens(result.labels, geometry_.vocabulary);
    ResultValues& answer = added.outcome.results[i];
    answer.tokens = result.labels;
    answer.values.resize(result.kind == PlanResult::Kind::kHidden ? geometry_.hidden
                                                                  : result.labels.size());
    if (result.kind == PlanResult::Kind::kHidden)
      last.asks.push_back({last.end - 1, kNoToken, answer.values.data()});
    for (size_t j = 0; j < result.labels.size(); ++j) {
      last.asks.push_back({last.end - 1, result.labels[j], &answer.values[j]});
    }
  }
  // A token is scored by the row before it, which for a node's first is its parent's.
  for (size_t i = 0; i < plan.nodes.size(); ++i) {
    Node& node = added.nodes[i];
    for (int32_t j = 0; j < std::ssize(node.logprobs); ++j) {
      Node& scorer = j == 0 ? added.nodes[plan.nodes[i].parent] : node;
      scorer.asks.push_back({node.start + j - 1, plan.nodes[i].piece.tokens[j], &node.logprobs[j]});
    }
  }
}

void Stretches::find_needs(Added& added) {
  for (size_t i = added.nodes.size(); i-- > 0;) {
    Node& node = added.nodes[i];
    const PlanNode& planned = added.plan.nodes[i];
    std::ranges::stable_sort(node.asks, {}, &Ask::position);
    // A leaf's last token predicts nothing, so it is not read.
    node.needed_end = node.asks.empty() ? node.start : node.asks.back().position + 1;
    if (node.needed_children > 0) node.needed_end = node.end;
    node.resume = node.start;
    if (node.needed_end == node.start) continue;
    if (planned.is_head) {
      node.resume = node.asks.empty() ? node.end : node.asks.front().position;
    } else if (planned.parent != kNoNode) {
      ++added.nodes[planned.parent].needed_children;
    }
  }
}

void Stretches::cut(Added& added) {
  for (int32_t i = 0; i < std::ssize(added.nodes); ++i) {
    Node& node = added.nodes[i];
    const auto& [parent, piece, is_head] = added.plan.nodes[i];
    if (node.needed_end == node.start) continue;
    const bool follows_parent = !is_head && parent != kNoNode;
    if (follows_parent && added.nodes[parent].needed_children == 1) {
      node.stretch = added.nodes[parent].stretch;
    } else {
      Stretch stretch{.start = node.resume};
      if (is_head && node.resume > 0) mount(added, i, stretch);
      if (follows_parent) stretch.parent = added.nodes[parent].stretch;
      // A head that was mounted whole has no tokens of its own to continue from.
      if (stretch.parent != kNoNode && stretches_[stretch.parent].tokens.empty()) {
        stretch = stretches_[stretch.parent];
      }
      node.stretch = static_cast<int32_t>(stretches_.size());
      stretches_.push_back(std::move(stretch));
    }
    Stretch& stretch = stretches_[node.stretch];
    stretch.tokens.insert(stretch.tokens.end(), piece.tokens.begin() + (node.resume - node.start),
                          piece.tokens.begin() + (node.needed_end - node.start));
    stretch.asks.insert(stretch.asks.end(), node.asks.begin(), node.asks.end());
    node.asks = {};
    added.outcome.computed_tokens += node.needed_end - node.resume;
  }
}

void Stretches::mount(Added& added, int32_t node, Stretch& stretch) {
  std::vector<TokenId> head = tokens_between(added.plan, kNoNode, node);
  head.resize(stretch.start);
  if (const auto stored = heads_.find(head); stored != heads_.end()) {
    stretch.mounted = &stored->second;
    added.outcome.cached_tokens += stretch.start;
    return;
  }
  const auto [entry, is_new] = new_heads_.try_emplace(head, stretches_.size());
  stretch.parent = entry->second;
  (is_new ? added.outcome.computed_tokens : added.outcome.cached_tokens) += stretch.start;
  if (is_new) stretches_.push_back({.tokens = std::move(head), .is_head = true});
}

PlanOutcome Stretches::outcome(size_t plan) const {
  const Added& added = plans_[plan];
  PlanOutcome outcome = added.outcome;
  for (size_t i = 0; i < outcome.results.size(); ++i) {
    const PlanResult& result = added.plan.results[i];
    if (result.kind != PlanResult::Kind::kLogprobs) continue;
    ResultValues& answer = outcome.results[i];
    const int32_t first = added.nodes[result.from].end;
    answer.tokens.resize(added.nodes[result.node].end - first);
    answer.values.resize(answer.tokens.size());
    for (int32_t at = result.node; at != result.from; at = added.plan.nodes[at].parent) {
      const int32_t offset = added.nodes[at].start - first;
      std::ranges::copy(added.plan.nodes[at].piece.tokens, answer.tokens.begin() + offset);
      std::ranges::copy(added.nodes[at].logprobs, answer.values.begin() + offset);
    }
  }
  return outcome;
}

}  // namespace reprise
