#pragma once

// Qwen4's n-gram embeddings, which its config calls PLE.

#include "models/builders/streams.h"

namespace reprise {

struct Config;

class Ngrams {
 public:
  using Value = mlir::Value;

  /// Notes the config's faults.
  Ngrams(const Config& config, Decoder& decoder, ModelBuilder& builder);

  /// Adds them to the streams, if that layer has any. `prefix` starts its tensors' names.
  void add(int32_t layer, const std::string& prefix, Value tokens, Streams& streams) const;

 private:
  using Numbers = std::vector<int64_t>;
  struct Hash {
    Numbers multipliers;
    Numbers sizes;
    Numbers offsets;
  };

  int32_t heads() const { return (length_ - 1) * heads_each_; }
  /// As transformers derives it for the model's `ordinal`th layer that has any, from 0.
  Hash derived_hash(int64_t ordinal) const;
  /// What the files say goes before that.
  Hash hash_of(const std::string& embedding, int64_t ordinal) const;
  Value table(const std::string& name, int64_t rows) const;

  const Config& config_;
  Decoder& decoder_;
  ModelBuilder& builder_;
  /// Counted from 1.
  std::set<int64_t> layers_;
  int32_t length_ = 0;
  int32_t heads_each_ = 0;
  int32_t width_ = 0;
  int32_t taps_ = 0;
  int32_t end_token_ = 0;
};

}  // namespace reprise
