#include "runtime/operations/shapes.h"

#include "kernels/block_index/block_index.h"
#include "kernels/patches/patches.h"
#include "kernels/row_copy/row_copy.h"
#include "kernels/support/format.h"
#include "runtime/operations/checked_operation.h"
#include "runtime/program/limits.h"

namespace reprise {

namespace limits = program_limits;

GdnShape gdn_shape_of(const OperationView& op) {
  return {op.count("key_heads"), op.count("value_heads")};
}

GdnShape checked_gdn_shape(const CheckedOperation& op) {
  const GdnShape shape = gdn_shape_of(op);
  expect_between("key_heads", shape.key_heads, 1, limits::kHeads);
  expect_between("value_heads", shape.value_heads, 1, limits::kHeads);
  expect_multiple("value_heads", shape.value_heads, shape.key_heads);
  return shape;
}

AttentionShape attention_shape_of(const OperationView& op, std::string_view queries) {
  return {.query_heads = queries.empty() ? 0 : op.width(queries) / op.count("head_size"),
          .kv_heads = op.count("heads"),
          .head_size = op.count("head_size"),
          .kv = {static_cast<KvEncoding>(op.count("k")), static_cast<KvEncoding>(op.count("v"))}};
}

AttentionShape checked_attention_shape(const CheckedOperation& op, std::string_view queries) {
  const int32_t size = op.count("head_size");
  if (size != 64 && size != 128 && size != 256)
    fail("head_size is {}; it must be 64, 128 or 256", size);
  expect_between("kv_heads", op.count("heads"), 1, limits::kHeads);
  for (const char* half : {"k", "v"})
    expect_index("the KV encoding", op.count(half), kKvEncodingNames.size());
  const AttentionShape shape = attention_shape_of(op, queries);
  if (queries.empty()) return shape;

  expect_between("query_heads", shape.query_heads, 1, limits::kHeads);
  expect_multiple("query_heads", shape.query_heads, shape.kv_heads);
  expect_between("query_heads / kv_heads", shape.group(), 1, limits::kQueryGroup);
  op.expect_rows(queries, Element::kBf16, shape.query_width());
  return shape;
}

void expect_rotation(const CheckedOperation& op, int32_t head_size) {
  expect_between("the number of frequencies", op.length("frequencies"), 1, head_size / 2);
}

void expect_heads(const CheckedOperation& op, int64_t head_size) {
  expect_between("the size of a head", head_size, 1, kMaxHeadSize);
  expect_multiple("the size of a head", head_size, kVectorBytes / sizeof(Bf16));
  const int32_t width = op.width_in_units("x", static_cast<int32_t>(head_size));
  op.expect_rows("x", Element::kBf16, width);
  op.expect_rows("y", Element::kBf16, width);
}

void expect_patch_heads(const CheckedOperation& op, int32_t head_size) {
  expect_between("the size of a head", head_size, 8, kMaxPatchHeadSize);
  expect_multiple("the size of a head", head_size, 8);
  op.expect_rows("x", Element::kBf16, op.width_in_units("x", 3 * head_size));
  expect_between("the number of heads", op.width("x") / (3 * head_size), 1, 1024);
}

KeyBlocks key_blocks_of(const OperationView& op) { return {op.count("block"), op.count("delay")}; }

void expect_key_blocks(const CheckedOperation& op) {
  expect_between("block", op.count("block"), 2, kPageRows);
  expect_multiple("the rows of a page", kPageRows, op.count("block"));
  expect_between("delay", op.count("delay"), 0, 1);
}

void expect_index_shape(const CheckedOperation& op, int32_t head_size) {
  expect_key_blocks(op);
  expect_between("the size of a head", head_size, 1, kMaxIndexHeadSize);
  expect_multiple("the size of a head", head_size, 32);
}

void expect_picked(const CheckedOperation& op) {
  expect_between("the width of picked", op.width("picked"), 1, kMaxPickedKeys / op.count("block"));
  op.expect_rows("picked", Element::kFp32, op.width("picked"), sizeof(float));
}

Plane kv_plane(const AttentionShape& shape) {
  const PageStrips strips = strips_of(shape);
  Plane plane{.name = "kv", .retention = Retention::kPaged, .bytes = shape.page_bytes()};
  plane.strips.push_back(
      {static_cast<uint32_t>(strips.count), static_cast<uint32_t>(strips.entry_bytes)});
  if (strips.scale_count > 0)
    plane.strips.push_back({static_cast<uint32_t>(strips.scale_count), sizeof(uint16_t)});
  return plane;
}

Plane index_plane(const OperationView& op) {
  const KeyBlocks blocks = key_blocks_of(op);
  const auto key_bytes = static_cast<uint32_t>(op.count("head_size") * sizeof(Bf16));
  // The compiler asks before anything is verified.
  const int32_t in_page = kPageRows / std::max(blocks.size, 1);
  return {.name = "index",
          .retention = Retention::kPaged,
          .bytes = uint64_t{key_bytes} * in_page,
          .strips = {{1, key_bytes}},
          .entries = blocks.entries()};
}

Plane conv_plane(const GdnShape& shape) {
  return {.name = "conv",
          .retention = Retention::kWindow,
          .bytes = shape.conv_row_bytes(),
          .window = kConvTaps - 1};
}

Plane scan_plane(const GdnShape& shape) {
  return {.name = "scan",
          .retention = Retention::kFolded,
          .bytes = shape.state_bytes(),
          .open_row_bytes = shape.scan_row_bytes(),
          .solved_row_bytes = shape.solved_row_bytes()};
}

Plane rows_plane(std::string name, int32_t width, int32_t window) {
  return {.name = std::move(name),
          .retention = Retention::kWindow,
          .bytes = width * sizeof(Bf16),
          .window = window};
}

Plane hidden_plane(int32_t width) { return rows_plane("hidden", width, 1); }

}  // namespace reprise
