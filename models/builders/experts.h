#pragma once

// A mixture of experts, in place of a layer's MLP.

#include "models/builders/model_builder.h"

namespace reprise {

struct Config;

/// How an architecture's config and checkpoint describe its experts.
struct ExpertStyle {
  /// Qwen's names, or else Granite's.
  bool is_qwen = true;
  bool has_shared_expert = false;
  /// The default of `norm_topk_prob`. Without one the shares always add up to 1.
  std::optional<bool> normalises;
};

class Experts {
 public:
  using Value = mlir::Value;

  /// Notes the config's faults.
  Experts(const Config& config, const ExpertStyle& style, ModelBuilder& builder);

  /// Qwen's configs may leave some layers dense.
  bool is_in_layer(int32_t layer) const;
  /// 0 if there is no shared expert.
  int32_t shared_width() const { return shared_width_; }

  /// `layer` is the start of the layer's tensors' names. `shared` is the shared expert's result, or
  /// null.
  Value mix(const std::string& layer, Value x, Value shared) const;

 private:
  struct Names;
  /// The gate, the up or the down matrix of each expert.
  using Matrices = std::vector<Value>;

  Names names_in(const std::string& layer) const;
  Matrices matrices(const std::string& experts, const char* name, int32_t rows,
                    int32_t columns) const;
  Value gated_groups(const Names& names, int32_t hidden) const;
  Value down_groups(const Names& names, int32_t hidden) const;
  Value logits(const std::string& name, Value x, int32_t outputs) const;

  ExpertStyle style_;
  ModelBuilder& builder_;
  int32_t count_ = 0;
  int32_t used_ = 0;
  int32_t width_ = 0;
  int32_t shared_width_ = 0;
  bool normalises_ = true;
  int64_t sparse_step_ = 1;
  std::set<int64_t> dense_layers_;
};

}  // namespace reprise
