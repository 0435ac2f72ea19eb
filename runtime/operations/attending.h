#pragma once

// What attention shares with sparse_attention.

#include "kernels/attention/attention.h"
#include "kernels/support/format.h"
#include "runtime/operations/definition.h"
#include "runtime/operations/shapes.h"

namespace reprise::operations {

inline AttentionShape checked_attention(const CheckedOperation& op) {
  const AttentionShape shape = checked_attention_shape(op, "q");
  op.expect_query_group(shape.group());
  op.expect_rows("gate", kBf16, shape.query_width());
  if (op.number("scale") <= 0) fail("scale is {}; it must be above 0", op.number("scale"));
  op.expect_rows("y", kBf16, shape.query_width());
  return shape;
}

inline AttentionArgs attention_of(const BoundOperation& op) {
  return {.step = op.step(),
          .shape = attention_shape_of(op, "q"),
          .q = op.rows<Bf16>("q"),
          .gate = op.rows<Bf16>("gate"),
          .scale = op.number("scale"),
          .pages = op.blocks("kv", BlockKind::kPage),
          .workspace = op.workspace(),
          .y = op.rows<Bf16>("y")};
}

}  // namespace reprise::operations
