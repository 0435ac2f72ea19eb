#include "models/builders/indexer.h"

#include "kernels/block_index/block_index.h"
#include "kernels/support/format.h"
#include "models/builders/decoder.h"

namespace reprise {
namespace {

constexpr float kIndexerNormOffset = 1;

}  // namespace

Indexer::Indexer(const Config& config, const Rope& rope, Decoder& decoder, ModelBuilder& builder)
    : rope_(rope), decoder_(decoder), builder_(builder) {
  const JsonFields& sizes = config.text;
  const auto count = [&](const char* name, int64_t least, int64_t most) {
    return static_cast<int32_t>(sizes.integer(name, least, most));
  };
  config.faults.note([&] { heads_ = count("indexer_n_heads", 1, kMaxIndexHeads); });
  config.faults.note([&] { sizes.integer("indexer_kv_heads", 1, 1, 1); });
  config.faults.note([&] {
    head_size_ = count("indexer_head_dim", 1, kMaxIndexHeadSize);
    if (head_size_ % 32 != 0) sizes.refuse("indexer_head_dim", "it must be a multiple of 32");
    if (2 * std::ssize(rope.frequencies) > head_size_)
      sizes.refuse("indexer_head_dim",
                   text("RoPE turns {} dimensions", 2 * rope.frequencies.size()));
  });
  config.faults.note([&] {
    block_ = count("indexer_compress_ratio", 2, kPageRows);
    if (kPageRows % block_ != 0)
      sizes.refuse("indexer_compress_ratio", "it must be a power of two");
    budget_ = count("indexer_budget", 1, kMaxPickedKeys);
    if (budget_ % block_ != 0)
      sizes.refuse("indexer_budget",
                   text("it must be a multiple of indexer_compress_ratio, {}", block_));
  });
}

mlir::Value Indexer::project(const std::string& attention, Value x, bool gives_queries) const {
  const std::string start = attention + "indexer.";
  const int32_t queries = heads_ * head_size_;
  const int32_t rows = gives_queries ? queries : head_size_;
  // llama.cpp's converter takes the projection apart.
  if (builder_.has_tensor(start + "q_proj.weight"))
    return decoder_.project(start + (gives_queries ? "q_proj" : "k_proj"), x, rows);
  const int32_t hidden = ModelBuilder::width_of(x);
  const Value both = builder_.tensor(start + "index_qk_proj.weight", {queries + head_size_, hidden},
                                     for_product(hidden));
  return builder_.linear(
      x, builder_.matrix(builder_.row_range(both, gives_queries ? 0 : queries, rows)));
}

mlir::Value Indexer::append(const std::string& attention, Value x, bool is_for_drafter) const {
  const Value keys = project(attention, x, /*gives_queries=*/false);
  const Value norm =
      decoder_.norm_weight(attention + "indexer.k_layernorm", head_size_, kIndexerNormOffset);
  const Value open = builder_.state<ir::OpenBlockType>(block_, delay(is_for_drafter));
  auto pool = builder_.make<ir::PoolKeysOp>(keys.getType(), open.getType(), keys, norm, open,
                                            kIndexerNormOffset, decoder_.epsilon(),
                                            llvm::ArrayRef(rope_.frequencies), rope_.scale);
  builder_.keep(pool.getNewHistory());
  const Value index = builder_.state<ir::BlockIndexType>(head_size_, block_, delay(is_for_drafter));
  return builder_.make<ir::IndexAppendOp>(index.getType(), pool.getY(), index);
}

mlir::Value Indexer::pick(const std::string& attention, Value x, bool is_for_drafter) const {
  Value q = project(attention, x, /*gives_queries=*/true);
  const Value index = append(attention, x, is_for_drafter);
  const Value norm =
      decoder_.norm_weight(attention + "indexer.q_layernorm", head_size_, kIndexerNormOffset);
  q = builder_.like_first<ir::HeadNormOp>(q, norm, kIndexerNormOffset, decoder_.epsilon());
  q = builder_.rope(q, head_size_, rope_);
  const auto type = mlir::cast<ir::RowsType>(q.getType()).withWidth(budget_ / block_);
  auto picked =
      builder_.make<ir::PickBlocksOp>(type.with(ir::Encoding::kF32), index.getType(), q, index);
  builder_.keep(picked.getNewIndex());
  return picked.getPicked();
}

}  // namespace reprise
