#pragma once

// The operations of a vision tower that know where a patch lies. All rows are of one image.

#include "kernels/device/kernel.h"
#include "kernels/patches/patch_grid.h"
#include "kernels/support/rows.h"

namespace reprise {

inline constexpr int32_t kMaxPatchHeadSize = 80;

/// Cuts an image into squares. A row has its patch by colour, frame, line and column, where every
/// frame is the same, as (level / 255 − mean) / deviation.
struct PatchesArgs {
  RowCount rows;
  PatchGrid grid;
  /// Line after line, with a byte for each colour.
  const uint8_t* pixels = nullptr;
  int32_t side = 0;
  int32_t frames = 0;
  /// For each colour.
  const float* means = nullptr;
  const float* deviations = nullptr;
  Rows<Bf16> y;

  REPRISE_ANYWHERE float value(int32_t patch, int32_t index) const {
    const int32_t colour = index / (frames * side * side);
    const int64_t line = grid.row_of(patch) * side + index / side % side;
    const int64_t pixel = (line * grid.columns + grid.column_of(patch)) * side + index % side;
    const float level = pixels[pixel * kColours + colour];
    return (level / 255 - means[colour]) / deviations[colour];
  }
};

/// sum = x + a square table of rows, stretched bilinearly so that its corners lie on the grid's.
struct AddPositionsArgs {
  RowCount rows;
  PatchGrid grid;
  Rows<const float> x;
  /// side² rows, as wide as x.
  const float* table = nullptr;
  int32_t side = 0;
  Rows<float> sum;

  /// The two entries along one axis that a patch lies between.
  struct Between {
    int32_t first;
    int32_t second;
    float second_share;
  };

  REPRISE_ANYWHERE Between between(int32_t index, int32_t count) const {
    const int32_t scaled = index * (side - 1);
    const int32_t first = scaled / (count - 1);
    return {first, first + 1 < side ? first + 1 : first,
            static_cast<float>(scaled % (count - 1)) / static_cast<float>(count - 1)};
  }

  REPRISE_ANYWHERE float position(Between down, Between across, int32_t column) const {
    const auto along = [&](int64_t line) {
      const float first = table[(line * side + across.first) * x.width + column];
      const float second = table[(line * side + across.second) * x.width + column];
      return first + (second - first) * across.second_share;
    };
    const float upper = along(down.first);
    return upper + (along(down.second) - upper) * down.second_share;
  }
};

/// A row has the heads of all queries, all keys and all values. In each of the first two, dimension
/// i turns with i + head_size / 2: the first quarter by the patch's row, and the second by its
/// column. Values pass unchanged. y may be x itself.
struct PatchRopeArgs {
  RowCount rows;
  PatchGrid grid;
  /// A multiple of 8, up to kMaxPatchHeadSize.
  int32_t head_size = 0;
  /// head_size / 4 of them.
  const float* frequencies = nullptr;
  Rows<const Bf16> x;
  Rows<Bf16> y;

  REPRISE_ANYWHERE float angle(int32_t patch, int32_t pair) const {
    const int32_t quarter = head_size / 4;
    const int32_t position = pair < quarter ? grid.row_of(patch) : grid.column_of(patch);
    return static_cast<float>(position) * frequencies[pair % quarter];
  }
  REPRISE_ANYWHERE int32_t rotated_width() const { return x.width / 3 * 2; }
};

/// Row i of y has rows 4i to 4i + 3 of x, side by side. `rows` counts those of y.
struct MergePatchesArgs {
  RowCount rows;
  Rows<const Bf16> x;
  Rows<Bf16> y;
};

REPRISE_KERNEL(PatchesArgs, "patches");
REPRISE_KERNEL(AddPositionsArgs, "add_positions");
REPRISE_KERNEL(PatchRopeArgs, "patch_rope");
REPRISE_KERNEL(MergePatchesArgs, "merge_patches");

}  // namespace reprise
