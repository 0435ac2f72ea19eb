#include "runtime/plan/merge.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <unordered_map>

namespace reprise {
namespace {

/// A radix tree whose edges point into a plan. A text or a hole is one symbol.
class PrefixTree {
 public:
  struct Node {
    int32_t parent;
    std::span<const TokenId> tokens;
    /// Set for a text or a hole.
    const Piece* unknown;
    /// Symbols from the root to its end.
    int64_t length;
    /// Neither it nor an ancestor is unknown.
    bool is_known;
  };

  static constexpr int32_t kRoot = 0;

  const std::vector<Node>& nodes() const { return nodes_; }

  /// The node that ends where `piece` does. Nodes keep their numbers, and their ends.
  int32_t extend(int32_t node, const Piece& piece) {
    if (piece.is_tokens()) return extend(node, piece.tokens);
    if (piece.text.empty() && piece.kind == Piece::Kind::kText) return node;
    const auto [edge, is_new] = unknown_edges_.try_emplace({node, piece}, nodes_.size());
    if (is_new) nodes_.push_back({node, {}, &piece, nodes_[node].length + 1, false});
    return edge->second;
  }

  int32_t common_ancestor(int32_t a, int32_t b) {
    while (a != b) {
      int32_t& longer = nodes_[a].length >= nodes_[b].length ? a : b;
      longer = nodes_[longer].parent;
      check_limit("tokens to score", ++ancestor_steps_, plan_limits::kTokens);
    }
    return a;
  }

 private:
  static uint64_t key(uint64_t node, TokenId token) {
    return node << 32 | static_cast<uint32_t>(token);
  }

  int32_t add(int32_t parent, std::span<const TokenId> tokens) {
    const Node& above = nodes_[parent];
    nodes_.push_back({parent, tokens, nullptr, above.length + std::ssize(tokens), above.is_known});
    return edges_[key(parent, tokens[0])] = static_cast<int32_t>(nodes_.size()) - 1;
  }

  int32_t extend(int32_t node, std::span<const TokenId> tokens) {
    while (!tokens.empty()) {
      const auto edge = edges_.find(key(node, tokens[0]));
      if (edge == edges_.end()) return add(node, tokens);
      const int32_t child = edge->second;
      const std::span<const TokenId> label = nodes_[child].tokens;
      const size_t shared = std::ranges::mismatch(label, tokens).in1 - label.begin();
      tokens = tokens.subspan(shared);
      if (shared == label.size()) {
        node = child;
        continue;
      }
      node = add(node, label.first(shared));
      nodes_[child].parent = node;
      nodes_[child].tokens = label.subspan(shared);
      edges_[key(node, label[shared])] = child;
    }
    return node;
  }

  std::vector<Node> nodes_ = {{kNoNode, {}, nullptr, 0, true}};
  std::unordered_map<uint64_t, int32_t> edges_;
  std::map<std::pair<int32_t, Piece>, int32_t> unknown_edges_;
  int64_t ancestor_steps_ = 0;
};

/// Calls `visit(node)` for each node under `root`, depth first and in the order of `children`.
template <typename Visit>
void walk(const std::vector<std::vector<int32_t>>& children, int32_t root, const Visit& visit) {
  std::vector<int32_t> stack(children[root].rbegin(), children[root].rend());
  while (!stack.empty()) {
    const int32_t node = stack.back();
    stack.pop_back();
    visit(node);
    stack.insert(stack.end(), children[node].rbegin(), children[node].rend());
  }
}

template <typename Renumber>
void renumber(std::vector<PlanResult>& results, const Renumber& number_of) {
  for (PlanResult& result : results) {
    result.node = number_of(result.node);
    result.from = number_of(result.from);
  }
}

// Results that are scored from one sequence are rivals, so all start where the first of them leaves
// it.
void find_origins(PrefixTree& tree, std::vector<PlanResult>& results) {
  const auto is_known = [&](int32_t node) { return tree.nodes()[node].is_known; };
  // kNoNode where a hole has yet to be filled.
  std::unordered_map<int32_t, int32_t> origins;
  for (const PlanResult& result : results) {
    int32_t& origin = origins.try_emplace(result.from, result.from).first->second;
    if (origin == kNoNode || origin == PrefixTree::kRoot) continue;
    origin = is_known(origin) && is_known(result.node) ? tree.common_ancestor(result.node, origin)
                                                       : kNoNode;
  }
  for (PlanResult& result : results) {
    if (origins.at(result.from) != kNoNode) result.from = origins.at(result.from);
  }
}

// `results` refer to the tree's nodes.
Plan flatten(const PrefixTree& tree, std::vector<PlanResult> results,
             const std::vector<bool>& is_head) {
  const std::vector<PrefixTree::Node>& nodes = tree.nodes();
  std::vector<bool> must_end = is_head;
  std::vector<bool> is_needed(nodes.size());
  std::vector<std::vector<int32_t>> children(nodes.size());
  for (const PlanResult& result : results) {
    for (int32_t node : {result.node, result.from}) {
      must_end[node] = true;
      for (; node != PrefixTree::kRoot && !is_needed[node]; node = nodes[node].parent) {
        is_needed[node] = true;
        children[nodes[node].parent].push_back(node);
      }
    }
  }

  Plan plan{.results = std::move(results)};
  std::vector<int32_t> numbers(nodes.size(), kNoNode);
  walk(children, PrefixTree::kRoot, [&](int32_t index) {
    const PrefixTree::Node& node = nodes[index];
    const int32_t above = numbers[node.parent];
    const bool joins_parent = above != kNoNode && node.unknown == nullptr &&
                              !must_end[node.parent] && children[node.parent].size() == 1 &&
                              plan.nodes[above].piece.is_tokens();
    numbers[index] = joins_parent ? above : plan.add(above, node.unknown ? *node.unknown : Piece{});
    PlanNode& flat = plan.nodes[numbers[index]];
    flat.piece.tokens.insert(flat.piece.tokens.end(), node.tokens.begin(), node.tokens.end());
    flat.is_head = is_head[index];
  });
  renumber(plan.results, [&](int32_t node) { return numbers[node]; });
  return plan;
}

}  // namespace

Plan merge_prefixes(const Plan& plan) {
  PrefixTree tree;
  std::vector<int32_t> ends;
  const auto end_of = [&](int32_t node) {
    return node == kNoNode ? PrefixTree::kRoot : ends[node];
  };
  for (const PlanNode& node : plan.nodes)
    ends.push_back(tree.extend(end_of(node.parent), node.piece));

  std::vector<bool> is_head(tree.nodes().size());
  for (size_t i = 0; i < ends.size(); ++i)
    is_head[ends[i]] = is_head[ends[i]] || plan.nodes[i].is_head;
  std::vector<PlanResult> results = plan.results;
  renumber(results, end_of);
  find_origins(tree, results);
  Plan merged = flatten(tree, std::move(results), is_head);
  merged.name = plan.name;
  return merged;
}

Plan order_nodes(const Plan& plan) {
  const auto root = static_cast<int32_t>(plan.nodes.size());
  std::vector<int64_t> sizes(root + 1, 1);
  std::vector<std::vector<int32_t>> children(root + 1);
  const auto parent_of = [&](int32_t node) {
    return plan.nodes[node].parent == kNoNode ? root : plan.nodes[node].parent;
  };
  for (int32_t node = root - 1; node >= 0; --node) sizes[parent_of(node)] += sizes[node];
  for (int32_t node = 0; node < root; ++node) children[parent_of(node)].push_back(node);
  for (std::vector<int32_t>& siblings : children) {
    std::ranges::stable_sort(siblings, {}, [&](int32_t node) { return sizes[node]; });
  }

  Plan ordered{.name = plan.name, .results = plan.results};
  std::vector<int32_t> numbers(root + 1, kNoNode);
  walk(children, root, [&](int32_t node) {
    numbers[node] = ordered.add(numbers[parent_of(node)], plan.nodes[node].piece);
    ordered.nodes.back().is_head = plan.nodes[node].is_head;
  });
  renumber(ordered.results, [&](int32_t node) { return node == kNoNode ? node : numbers[node]; });
  return ordered;
}

Plan mark_heads(Plan plan) {
  std::vector<bool> is_known;
  for (const PlanNode& node : plan.nodes) {
    const bool follows_known = node.parent == kNoNode || is_known[node.parent];
    is_known.push_back(follows_known && node.piece.is_tokens());
    if (follows_known && !is_known.back() && node.parent != kNoNode)
      plan.nodes[node.parent].is_head = true;
  }
  return plan;
}

Plan share_nothing(const Plan& plan) {
  Plan alone{.name = plan.name, .results = plan.results};
  int64_t tokens = 0;
  const auto add = [&](int32_t parent, int32_t ancestor, int32_t node) {
    if (node == ancestor) return parent;
    std::vector<TokenId> own = tokens_between(plan, ancestor, node);
    check_limit("tokens without sharing", tokens += std::ssize(own), plan_limits::kTokens);
    return alone.add(parent, Piece::of(std::move(own)));
  };
  for (PlanResult& result : alone.results) {
    const int32_t context = add(kNoNode, kNoNode, result.from);
    result.node = add(context, result.from, result.node);
    result.from = context;
  }
  return alone;
}

}  // namespace reprise
