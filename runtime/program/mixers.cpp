#include "runtime/program/mixers.h"

#include "kernels/support/format.h"
#include "runtime/operations/shapes.h"
#include "runtime/operations/table.h"
#include "runtime/program/program.h"

namespace reprise {

Mixers mixers_of(const Program& program) {
  Mixers mixers;
  for (const Stage& stage : program.computation().stages) {
    for (const Operation& operation : stage.operations) {
      const OperationView op = program.view(stage, operation);
      const bool attends = operation.kind == &operations::attention ||
                           operation.kind == &operations::sparse_attention;
      if (operation.kind == &operations::gdn_scan) {
        ++mixers.gdn_layers;
        mixers.gdn = gdn_shape_of(op);
      } else if (attends && stage.is_drafting()) {
        mixers.drafter = attention_shape_of(op, "q");
      } else if (attends) {
        ++mixers.attention_layers;
        mixers.attention = attention_shape_of(op, "q");
      }
    }
  }
  return mixers;
}

std::vector<Plane> planes_of(const Mixers& mixers, int32_t hidden) {
  std::vector<Plane> planes;
  const auto add = [&](const Plane& plane, int32_t first, int32_t end) {
    for (int32_t index = first; index < end; ++index)
      planes.emplace_back(plane).name += text(".{}", index);
  };
  const int32_t kv_layers = mixers.attention_layers;
  add(kv_plane(mixers.attention), 0, kv_layers);
  if (mixers.drafter) add(kv_plane(*mixers.drafter), kv_layers, kv_layers + 1);
  add(conv_plane(mixers.gdn), 0, mixers.gdn_layers);
  if (mixers.drafter) add(hidden_plane(hidden), 0, 1);
  add(scan_plane(mixers.gdn), 0, mixers.gdn_layers);
  return planes;
}

Geometry geometry_of(const Mixers& mixers, int32_t vocabulary, int32_t max_positions,
                     int32_t hidden) {
  return {.vocabulary = vocabulary,
          .max_positions = max_positions,
          .hidden = hidden,
          .query_group = mixers.attention_layers > 0 ? mixers.attention.group() : 1,
          .has_drafter = mixers.drafter.has_value(),
          .state = StateLayout(planes_of(mixers, hidden))};
}

}  // namespace reprise
