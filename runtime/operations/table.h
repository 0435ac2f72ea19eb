#pragma once

#include <span>
#include <string_view>

/// The built-in operations. One that is listed without a file does not link, and one of the IR that
/// is not listed does not compile (compiler/emit.cpp).
// clang-format off
#define REPRISE_OPERATIONS(X) \
  X(adapt) \
  X(add) \
  X(add_constant) \
  X(add_norm) \
  X(add_positions) \
  X(attention) \
  X(combine) \
  X(dispatch) \
  X(embed) \
  X(gated_norm) \
  X(gdn_conv) \
  X(gdn_scan) \
  X(gelu) \
  X(grouped_linear) \
  X(hadamard) \
  X(head_norm) \
  X(index_append) \
  X(join) \
  X(keep_hidden) \
  X(kv_append) \
  X(layer_norm) \
  X(linear) \
  X(merge_patches) \
  X(mix_streams) \
  X(ngram_conv) \
  X(ngram_embed) \
  X(ngram_gate) \
  X(patch_attention) \
  X(patch_rope) \
  X(patches) \
  X(pick_blocks) \
  X(pool_keys) \
  X(previous_hidden) \
  X(rms_norm) \
  X(rope) \
  X(rope_append) \
  X(route) \
  X(scale) \
  X(scaled_silu) \
  X(select) \
  X(sigmoid_gate) \
  X(silu_gate) \
  X(sparse_attention) \
  X(stream_norm)
// clang-format on

namespace reprise {

struct OperationKind;

namespace operations {
#define REPRISE_DECLARE(name) extern const OperationKind name;
REPRISE_OPERATIONS(REPRISE_DECLARE)
#undef REPRISE_DECLARE
}  // namespace operations

#define REPRISE_SPELL(name) #name,
inline constexpr std::string_view kOperationNames[] = {REPRISE_OPERATIONS(REPRISE_SPELL)};
#undef REPRISE_SPELL

/// Kinds that a client defines itself, beside the built-in ones.
using ExtraOperations = std::span<const OperationKind* const>;

/// Refuses a name that no kind has.
const OperationKind& operation_named(std::string_view name, ExtraOperations extra = {});

}  // namespace reprise
