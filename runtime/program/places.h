#pragma once

#include <string>
#include <vector>

#include "runtime/program/program.h"

namespace reprise {

/// Where an operation stands in its model, in the words of the checkpoint's tensors. One without a
/// weight has the layer and the module of the operation before it.
struct OperationPlace {
  /// -1 outside the layers.
  int32_t layer = -1;
  /// Such as "self_attn".
  std::string module;
  /// Such as "self_attn.q_proj + k_proj + v_proj"; empty if it reads none.
  std::string weight;

  /// Such as "layer 3 mlp.down_proj".
  std::string name() const;
};

/// One for each operation of the stage, in order.
std::vector<OperationPlace> places_of(const Program& program, const Stage& stage);

}  // namespace reprise
