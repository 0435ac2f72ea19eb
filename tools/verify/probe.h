#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/executor/executor.h"
#include "runtime/session/loaded_model.h"

namespace reprise {

/// One seeded sequence, with the logits that a single unsplit step gives at some of its positions.
struct ColdRun {
  std::vector<TokenId> tokens;
  std::map<int32_t, std::vector<float>> logits;
  std::vector<PlacedImage> images;
  std::shared_ptr<const Adapter> adapter;
};

struct Tally {
  int64_t rows = 0;
  int64_t differing = 0;
  /// The sum, over the compared runs, of the tokens that each inherited instead of reading.
  int64_t reused_tokens = 0;
  std::string first_difference;
};

/// An executor that compares, byte for byte, the logits of the cold run's tokens with the cold
/// ones.
class Probe {
 public:
  static constexpr int32_t kRuns = 12;

  /// Of `placement` it takes only what says where pages and experts lie.
  Probe(const LoadedModel& model, ColdRun& cold, int32_t step_rows, Tally& tally,
        const ExecutorOptions& placement = {});

  /// The cold run's tokens [start, end). They are compared wherever its logits are known.
  Run own(int32_t start, int32_t end) const;
  /// Other tokens, with any of the model's adapters or none. The rows go through the head too, but
  /// are not compared.
  Run other(int32_t start, int32_t end) const;
  /// `run`, to extend `slot` in place.
  static Run onto(Prefix& slot, Run run);
  /// `run`, with nothing read.
  static Run quiet(Run run);

  /// A cold position whose logits are empty gets them filled in.
  void step(const std::vector<Run>& runs, bool eager = false);

  Device& device() const { return device_; }
  const Geometry& geometry() const { return executor_.geometry(); }

 private:
  void compare(const Run& run, int32_t position, std::span<const float> logits);

  Device& device_;
  Executor executor_;
  ColdRun& cold_;
  std::vector<TokenId> others_;
  /// The first is null.
  std::vector<std::shared_ptr<const Adapter>> adapters_{nullptr};
  mutable size_t next_adapter_ = 0;
  Tally& tally_;
  std::vector<float> logits_;
};

}  // namespace reprise
