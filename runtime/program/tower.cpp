#include "runtime/program/tower.h"

#include <set>

#include "kernels/patches/patch_grid.h"
#include "kernels/support/format.h"
#include "runtime/program/digest.h"
#include "runtime/program/program_generated.h"
#include "runtime/program/weight_bytes.h"

namespace reprise {

TowerShape TowerShape::limited_to(int32_t tokens) const {
  if (tokens == 0) return *this;
  const auto most = static_cast<int32_t>(
      std::min<int64_t>(most_pixels, int64_t{tokens} * token_side * token_side));
  return {token_side, std::min(least_pixels, most), most};
}

int32_t TowerShape::most_tokens() const {
  // Sides are rounded up to reach the lower bound, which a thin image can pass by this much.
  constexpr int32_t kRounding = 256;
  const int32_t area = token_side * token_side;
  return std::max(most_pixels / area, 2 * (least_pixels / area) + kRounding);
}

TowerShape tower_shape_of(const Program& tower) {
  if (const std::string packed = matrix_encodings_of(tower, /*left_out=*/WeightEncoding::kBf16);
      !packed.empty())
    fail("it has matrices in {}; they must be bf16", packed);
  const Stage& stage = *tower.computation().stage(kTower);
  if (std::ranges::count(stage.operations, &operations::patches, &Operation::kind) != 1 ||
      stage.operations.front().kind != &operations::patches)
    fail("it must start with its only operation 'patches'");
  const OperationView op = tower.view(stage, stage.operations.front());
  return {kMergedSide * op.count("side"), op.count("least_pixels"), op.count("most_pixels")};
}

std::string tower_identity_of(const Program& tower) {
  std::string identity = text("{:016x}", digest_of(tower));
  for (const rpx::Tensor* tensor : *tower.root().tensors())
    identity += text("{:016x}", tensor->fingerprint().value_or(0));
  return identity;
}

int32_t embedding_width_of(const Program& model) {
  const Stage& trunk = *model.computation().stage(kTrunk);
  std::set<int32_t> widths;
  for (const Operation& operation : trunk.operations) {
    if (operation.kind == &operations::embed)
      widths.insert(model.view(trunk, operation).width("y"));
  }
  if (widths.size() != 1) fail("the trunk's embeddings must have one width");
  return *widths.begin();
}

}  // namespace reprise
