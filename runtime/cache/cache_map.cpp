#include "runtime/cache/cache_map.h"

#include "runtime/cache/tree.h"

namespace reprise {
namespace {

void add_to_branch(CacheMap::Branch& branch, const CacheNode& node) {
  if (branch.spans.empty() || branch.spans.back().tier != node.page.tier)
    branch.spans.push_back({node.end, node.page.tier});
  branch.spans.back().end = node.end;
  if (const std::optional<Checkpoint>& kept = node.checkpoint)
    branch.checkpoints.push_back({node.end, kept->reason, kept->tier, kept->mounts});
  if (node.is_lasting) branch.lasting = node.end;
}

}  // namespace

CacheMap map_of(const CacheNode& root) {
  constexpr size_t kMostBranches = 512;
  constexpr int32_t kMostNodes = 1 << 15;
  CacheMap map;
  std::vector<std::pair<const CacheNode*, int32_t>> waiting;
  const auto add_children = [&](const CacheNode& fork, int32_t branch) {
    for (const auto& [first, child] : fork.children) {
      if (first != fork.latest_child) waiting.emplace_back(child.get(), branch);
    }
    if (const CacheNode* latest = fork.child(fork.latest_child))
      waiting.emplace_back(latest, branch);
  };
  add_children(root, -1);
  for (int32_t nodes = 0;
       !waiting.empty() && map.branches.size() < kMostBranches && nodes < kMostNodes; ++nodes) {
    auto [node, parent] = waiting.back();
    waiting.pop_back();
    CacheMap::Branch& branch = map.branches.emplace_back(CacheMap::Branch{parent, node->start()});
    for (add_to_branch(branch, *node); node->children.size() == 1; ++nodes) {
      node = node->children.begin()->second.get();
      add_to_branch(branch, *node);
    }
    add_children(*node, static_cast<int32_t>(map.branches.size()) - 1);
  }
  map.is_partial = !waiting.empty();
  return map;
}

}  // namespace reprise
