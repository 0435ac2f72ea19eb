#include "compiler/passes/rewriting.h"

namespace reprise {
namespace {

bool rotate_alike(ir::RopeOp q, ir::RopeOp k, ir::KvType kv) {
  return q->getPropertiesAsAttribute() == k->getPropertiesAsAttribute() &&
         q.getHeadSize() == kv.getHeadSize();
}

bool norm_alike(ir::HeadNormOp q, ir::HeadNormOp k, ir::KvType kv) {
  return q && k && q->getPropertiesAsAttribute() == k->getPropertiesAsAttribute() &&
         q.getWeight().getType() == k.getWeight().getType() &&
         q.getWeight().getType().getRows() == kv.getHeadSize();
}

template <typename Attention>
void fuse_append(Attention attention) {
  ir::KvAppendOp append = sole_producer<ir::KvAppendOp>(attention.getKv());
  ir::RopeOp q_rope = sole_producer<ir::RopeOp>(attention.getQ());
  if (!append || !q_rope) return;
  auto k_rope = sole_producer<ir::RopeOp>(append.getK());
  const ir::KvType kv = append.getKv().getType();
  if (!k_rope || !rotate_alike(q_rope, k_rope, kv)) return;

  mlir::OpBuilder builder(attention);
  auto q_norm = sole_producer<ir::HeadNormOp>(q_rope.getX());
  auto k_norm = sole_producer<ir::HeadNormOp>(k_rope.getX());
  const bool has_norms = norm_alike(q_norm, k_norm, kv);
  llvm::SmallVector<mlir::Value> norms;
  if (has_norms) norms = {q_norm.getWeight(), k_norm.getWeight()};
  const mlir::FloatAttr zero = builder.getF32FloatAttr(0);
  auto fused = ir::RopeAppendOp::create(
      builder, append.getLoc(), q_rope.getType(), kv, has_norms ? q_norm.getX() : q_rope.getX(),
      has_norms ? k_norm.getX() : k_rope.getX(), append.getV(), append.getKv(), norms,
      has_norms ? q_norm.getOffsetAttr() : zero, has_norms ? q_norm.getEpsilonAttr() : zero,
      q_rope.getFrequenciesAttr(), q_rope.getScaleAttr());
  attention.getQMutable().assign(fused.getRotatedQ());
  attention.getKvMutable().assign(fused.getNewKv());
}

template <typename Attention>
void fuse_gate(ir::SigmoidGateOp gate) {
  auto attention = sole_producer<Attention>(gate.getX());
  if (!attention || attention.getGate()) return;
  // Attention moves down to where the gate is known, but not past the next use of its state.
  if (attention.getNewKv().user_begin()->isBeforeInBlock(gate)) return;
  attention->moveBefore(gate);
  attention.getGateMutable().assign(gate.getGate());
  gate.replaceAllUsesWith(attention.getY());
}

template <typename Attention>
void fuse_around(ir::ModelOp model) {
  llvm::for_each(all_of_kind<Attention>(model), fuse_append<Attention>);
  llvm::for_each(all_of_kind<ir::SigmoidGateOp>(model), fuse_gate<Attention>);
}

}  // namespace

void fuse_attention(ir::ModelOp model) {
  fuse_around<ir::AttentionOp>(model);
  fuse_around<ir::SparseAttentionOp>(model);
  erase_unused(model);
}

}  // namespace reprise
