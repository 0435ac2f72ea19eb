#pragma once

// The indexer of Qwen4's sparse attention.

#include "models/builders/model_builder.h"

namespace reprise {

struct Config;
class Decoder;

class Indexer {
 public:
  using Value = mlir::Value;

  /// Notes the config's faults.
  Indexer(const Config& config, const Rope& rope, Decoder& decoder, ModelBuilder& builder);

  int32_t block() const { return block_; }
  /// Where the first key block starts.
  static int32_t delay(bool is_for_drafter) { return is_for_drafter ? 1 : 0; }

  /// Adds the rows' keys to a new index, and returns that. `attention` starts the layer's names.
  Value append(const std::string& attention, Value x, bool is_for_drafter) const;
  /// The same, and then returns each row's key blocks.
  Value pick(const std::string& attention, Value x, bool is_for_drafter) const;

 private:
  Value project(const std::string& attention, Value x, bool gives_queries) const;

  const Rope& rope_;
  Decoder& decoder_;
  ModelBuilder& builder_;
  int32_t heads_ = 0;
  int32_t head_size_ = 0;
  int32_t block_ = 0;
  int32_t budget_ = 0;
};

}  // namespace reprise
