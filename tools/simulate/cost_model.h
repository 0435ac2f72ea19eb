#pragma once

#include <array>
#include <numeric>

#include "runtime/cache/hit.h"
#include "runtime/program/costs.h"
#include "tools/simulate/profile.h"

namespace reprise::simulate {

/// A program's operations, summed.
struct Workload {
  explicit Workload(const Program& program);

  /// What a tier must bring for a hit of that many tokens.
  uint64_t bytes_of_hit(int32_t tokens) const;
  /// Of `rows` new tokens after `before` others.
  double attention_flops(int32_t before, int32_t rows) const;

  /// More rows touch more of a mixture's experts.
  double trunk_weight_bytes_for(int32_t rows) const;

  int64_t operations = 0;
  /// Those of the trunk's products that take only some of their matrices for a row.
  std::vector<OperationCost> grouped_products;
  // In a step of one row. The head always works on one.
  double trunk_weight_bytes = 0;
  double head_weight_bytes = 0;
  // For each row.
  double product_flops = 0;
  double scan_flops = 0;
  /// Of the operations that have no matrix work.
  double activation_bytes = 0;
  /// For each row and each key that it sees.
  double flops_per_key = 0;
  uint64_t page_bytes = 0;
  uint64_t state_bytes = 0;
};

/// Milliseconds, by what they are spent on.
struct Cost {
  /// `kProducts` is what they take beyond the reading of their weights.
  enum Part : uint8_t { kProducts, kAttention, kScan, kOther, kWeights, kFetch, kLookup };
  static constexpr std::array<const char*, 7> kNames = {"products", "attention", "scan",  "other",
                                                        "weights",  "fetch",     "lookup"};

  double total() const { return std::reduce(parts.begin(), parts.end()); }
  Cost& operator+=(const Cost& more);

  std::array<double, kNames.size()> parts{};
};

/// Bytes that a mount brings to the device.
struct Fetch {
  uint64_t from_ram = 0;
  uint64_t from_disk = 0;
  uint64_t from_remote = 0;
  /// To the shared tier, also if it has nothing.
  int64_t round_trips = 0;
};

/// The time to a request's first token, on a device that does nothing else.
class CostModel {
 public:
  /// Taken for a profile that has no rate for its disk.
  static constexpr double kAssumedDiskRate = 3;

  CostModel(const Workload& workload, Profile profile, int32_t step_rows)
      : workload_(workload), profile_(std::move(profile)), step_rows_(step_rows) {}

  Cost step(int32_t before, int32_t rows) const;
  Cost request(int32_t prompt_tokens, int32_t hit, Fetch fetch = {}) const;
  /// With all of the hit in `tier`.
  Cost request(int32_t prompt_tokens, int32_t hit, Tier tier) const;

  /// One sequence's share of a step in which `clients` decode. It has `own` tokens after `shared`
  /// ones, whose keys the step loads once for all.
  double decode_ms(int32_t clients, int32_t shared, int32_t own) const;

  double fetch_ms(const Fetch& fetch) const;
  /// Of RAM or the disk.
  double gb_per_second(Tier tier) const;
  const Workload& workload() const { return workload_; }
  const Profile& profile() const { return profile_; }

 private:
  Workload workload_;
  Profile profile_;
  int32_t step_rows_;
};

/// The milliseconds of some work at a rate, and also the rate of some work in a time.
inline double at_gb_per_second(double bytes, double rate) { return bytes / rate / 1e6; }
inline double at_tflops(double flops, double rate) { return flops / rate / 1e9; }

}  // namespace reprise::simulate
