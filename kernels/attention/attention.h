#pragma once

#include "kernels/attention/attention_shape.h"
#include "kernels/block_index/key_blocks.h"
#include "kernels/device/kernel.h"

namespace reprise {

/// Causal attention of each run's queries over its pages, which already hold this step's keys.
/// Where values are rotated, the result is turned back.
/// With a gate, the result is rounded to bf16 and then multiplied by sigmoid(gate).
///
/// The order of every sum depends on key positions alone. A page's rows past the run's keys may
/// hold anything, NaN too.
struct AttentionArgs {
  Step step;
  AttentionShape shape;
  Rows<const Bf16> q;
  /// Optional.
  Rows<const Bf16> gate;
  /// Multiplies each score.
  float scale = 1;
  Blocks pages;
  /// See Device::workspace_bytes.
  std::byte* workspace = nullptr;
  Rows<Bf16> y;
  /// For a drafter, whose keys stand one position late. It needs a `decode_only` step without a
  /// query at position 0.
  bool hides_first_key = false;
  /// If set, attention is *sparse*: a row sees only its PickedKeys, and the order of every sum
  /// depends on their order alone. At any alignment.
  Rows<const float> picked;
  KeyBlocks key_blocks;

  REPRISE_ANYWHERE PickedKeys picked_keys(int32_t row) const {
    return {key_blocks, picked, row, step.table->rows[row].position};
  }
};

REPRISE_KERNEL(AttentionArgs, "attention");

}  // namespace reprise
