#pragma once

// The shapes that several operations read from their attributes, and the planes that they keep.

#include <string_view>

#include "kernels/attention/attention_shape.h"
#include "kernels/block_index/key_blocks.h"
#include "kernels/gdn_scan/gdn_shape.h"
#include "runtime/state/plane.h"

namespace reprise {

class CheckedOperation;
class OperationView;

/// From the attributes `key_heads` and `value_heads`.
GdnShape gdn_shape_of(const OperationView& op);
GdnShape checked_gdn_shape(const CheckedOperation& op);

/// From the attributes `heads`, `head_size`, `k` and `v`. The query heads are those in the operand
/// `queries`; there are none if that is empty.
AttentionShape attention_shape_of(const OperationView& op, std::string_view queries);
AttentionShape checked_attention_shape(const CheckedOperation& op, std::string_view queries);

/// Checks the attribute `frequencies` against the size of a head.
void expect_rotation(const CheckedOperation& op, int32_t head_size);
/// Checks the operands `x` and `y` of an operation that maps each head by itself.
void expect_heads(const CheckedOperation& op, int64_t head_size);

/// Checks the operand `x`, which has the queries, keys and values of a patch.
void expect_patch_heads(const CheckedOperation& op, int32_t head_size);

/// From the attributes `block` and `delay`.
KeyBlocks key_blocks_of(const OperationView& op);
void expect_key_blocks(const CheckedOperation& op);
/// The same, and the size of an indexer's head.
void expect_index_shape(const CheckedOperation& op, int32_t head_size);
/// Checks the operand `picked`, after the key blocks.
void expect_picked(const CheckedOperation& op);

Plane kv_plane(const AttentionShape& shape);
Plane conv_plane(const GdnShape& shape);
Plane scan_plane(const GdnShape& shape);
/// From the key blocks and the attribute `head_size`.
Plane index_plane(const OperationView& op);
/// The `window` rows before, of `width` bf16 values.
Plane rows_plane(std::string name, int32_t width, int32_t window);
/// The row before, of `width` bf16 values.
Plane hidden_plane(int32_t width);

}  // namespace reprise
