#include "runtime/cache/tree.h"

#include <algorithm>
#include <utility>

namespace reprise {

CacheNode* CacheNode::child(TokenId first) const {
  const auto found = children.find(first);
  return found != children.end() ? found->second.get() : nullptr;
}

int32_t CacheNode::shared_with(std::span<const TokenId> rest) const {
  // Comparing all at once is many times quicker, and fails only at a path's end.
  if (rest.size() >= tokens.size() && std::equal(tokens.begin(), tokens.end(), rest.begin()))
    return static_cast<int32_t>(tokens.size());
  return static_cast<int32_t>(std::ranges::mismatch(rest, tokens).in1 - rest.begin());
}

CachePath match(const CacheNode& root, std::span<const TokenId> tokens) {
  CachePath path;
  path.nodes.reserve(tokens.size() / kPageRows + 1);
  for (const CacheNode* node = &root;
       path.matched == node->end && node->end < std::ssize(tokens);) {
    CacheNode* next = node->child(tokens[node->end]);
    if (next == nullptr) break;
    path.matched += next->shared_with(tokens.subspan(node->end));
    path.nodes.push_back(next);
    node = next;
  }
  return path;
}

CacheNode& add_child(CacheNode& parent, std::span<const TokenId> tokens) {
  std::unique_ptr<CacheNode>& place = parent.children[tokens[0]];
  place = std::make_unique<CacheNode>();
  place->parent = &parent;
  place->tokens.assign(tokens.begin(), tokens.end());
  place->end = parent.end + static_cast<int32_t>(tokens.size());
  place->page.node = place.get();
  return *place;
}

CacheNode& split(CacheNode& node, int32_t position) {
  const int32_t count = position - node.start();
  std::unique_ptr<CacheNode> lower = std::move(node.parent->children.at(node.tokens[0]));
  CacheNode& upper = add_child(*node.parent, std::span(node.tokens).first(count));
  upper.page.blocks = node.page.blocks;
  const auto scored = node.scores.begin() + std::min<int64_t>(count, std::ssize(node.scores));
  upper.scores.assign(node.scores.begin(), scored);
  node.scores.erase(node.scores.begin(), scored);
  node.tokens.erase(node.tokens.begin(), node.tokens.begin() + count);
  if (node.prompt_end <= position) upper.prompt_end = std::exchange(node.prompt_end, {});
  node.parent = &upper;
  upper.latest_child = node.tokens[0];
  upper.children[node.tokens[0]] = std::move(lower);
  return upper;
}

void remove_subtree(CacheNode& node, const std::function<void(CacheNode&)>& visit) {
  // A list, not recursion: a path has a node for every 64 tokens.
  std::vector<std::unique_ptr<CacheNode>> doomed;
  doomed.push_back(std::move(node.parent->children.extract(node.tokens[0]).mapped()));
  while (!doomed.empty()) {
    const std::unique_ptr<CacheNode> next = std::move(doomed.back());
    doomed.pop_back();
    visit(*next);
    for (auto& [first, child] : next->children) doomed.push_back(std::move(child));
  }
}

}  // namespace reprise
