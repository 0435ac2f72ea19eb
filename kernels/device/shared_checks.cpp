#include "kernels/device/shared_checks.h"

#include "kernels/step/step_plan.h"
#include "kernels/support/format.h"

namespace reprise {
namespace {

// Keeps every width, and every offset in a block, within 32 bits.
constexpr int32_t kMaxHeads = 4096;

}  // namespace

Contract step_contract(std::string_view operation, const Step& step) {
  Contract(operation).address("step.table", step.table);
  return {operation, step.rows()};
}

void check_shape(const Contract& check, const AttentionShape& shape) {
  if (shape.head_size != 64 && shape.head_size != 128 && shape.head_size != 256) {
    check.refuse(text("head_size is {}; it must be 64, 128 or 256", shape.head_size));
  }
  for (const KvEncoding encoding : {shape.kv.keys, shape.kv.values})
    check.within("a KV encoding", static_cast<int32_t>(encoding), 0, kKvEncodingNames.size() - 1);
  check.within("kv_heads", shape.kv_heads, 1, kMaxHeads);
  check.within("query_heads", shape.query_heads, 1, kMaxHeads);
  check.multiple("query_heads", shape.query_heads, shape.kv_heads);
  check.within("query_heads / kv_heads", shape.group(), 1, kMaxQueryGroup);
}

void check_shape(const Contract& check, const GdnShape& shape) {
  check.within("key_heads", shape.key_heads, 1, kMaxHeads);
  check.within("value_heads", shape.value_heads, 1, kMaxHeads);
  check.multiple("value_heads", shape.value_heads, shape.key_heads);
}

void check_key_blocks(const Contract& check, KeyBlocks blocks) {
  check.within("the size of a key block", blocks.size, 2, kPageRows);
  check.multiple("the rows of a page", kPageRows, blocks.size);
  check.within("the delay of key blocks", blocks.delay, 0, 1);
}

void check_strips(const Contract& check, const PageStrips& strips) {
  check.within("strips.count", strips.count, 1, INT32_MAX);
  check.within("strips.scale_count", strips.scale_count, 0, INT32_MAX / kPageRows);
  check.multiple("strips.entry_bytes", strips.entry_bytes, kVectorBytes);
  check.within("the positions of an entry", strips.entries.positions, 1, kPageRows);
  check.within("the row that writes an entry", strips.entries.written_at, 0,
               strips.entries.positions - 1);
}

void check_matrix(const Contract& check, const Matrix& matrix) {
  check.address("the matrix", matrix.data);
  check.multiple("the matrix's column count", matrix.columns, 8);
  check.within("the matrix's row count", matrix.rows, 1, INT32_MAX);
  if (matrix.gated) check.multiple("a gated matrix's row count", matrix.rows, 16);
  for (const WeightEncoding encoding : {matrix.encoding, matrix.up_encoding}) {
    check.within("the matrix's encoding", static_cast<int32_t>(encoding), 0,
                 kWeightEncodingNames.size() - 1);
    check.multiple("the matrix's column count", matrix.columns, codec_of(encoding).block_columns);
  }
  if (!matrix.has_two_encodings()) return;
  check.address("the matrix's up half", matrix.up_data);
  if (!matrix.gated || matrix.encoding == matrix.up_encoding)
    check.refuse("only a gated matrix whose halves differ in encoding has an up half of its own");
}

}  // namespace reprise
