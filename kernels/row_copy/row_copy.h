#pragma once

// Pitched row copies. Widths, pitches and addresses are multiples of 16 bytes.

#include "kernels/attention/attention_shape.h"
#include "kernels/device/kernel.h"
#include "kernels/step/step_table.h"

namespace reprise {

/// Row i of `to` is the step row of the current slice's output i. `step.bucket` bounds the slice.
struct GatherArgs {
  Step step;
  Rows<const std::byte> from;
  Rows<std::byte> to;
};

/// Runs the step's splices.
struct SpliceArgs {
  Step step;
  PlanePages pages;
  PageStrips strips;

  REPRISE_ANYWHERE uint16_t* scales_of(BlockId page) const {
    return pages.at<uint16_t>(page) + strips.scales_offset() / 2;
  }
  /// Where a splice's entries start in a strip, and how many bytes they have.
  REPRISE_ANYWHERE int64_t offset_of(const KvSplice& splice, int64_t strip) const {
    return strips.offset_of(strip, strips.entries.of_first(splice.first_row));
  }
  REPRISE_ANYWHERE int64_t bytes_of(const KvSplice& splice) const {
    const Entries entries = strips.entries;
    return int64_t{strips.entry_bytes} *
           (entries.of_first(splice.first_row + splice.rows) - entries.of_first(splice.first_row));
  }
};

PageStrips strips_of(const AttentionShape& shape);

REPRISE_KERNEL(GatherArgs, "gather");
REPRISE_KERNEL(SpliceArgs, "splice");

}  // namespace reprise
