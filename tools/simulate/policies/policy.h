#pragma once

#include <functional>
#include <memory>

#include "runtime/cache/device_cache.h"
#include "runtime/program/mixers.h"
#include "tools/simulate/cost_model.h"
#include "tools/simulate/traffic.h"

namespace reprise::simulate {

/// The model and the memory that a policy works with.
struct Setting {
  Geometry geometry;
  /// The models of other engines size their memory by it.
  Mixers mixers;
  /// Both budgets are set. There is a disk tier if `disk_bytes` is.
  CacheOptions cache;
  // As an executor would have them.
  StepLimits limits;
  uint64_t heap_bytes = 0;
  bool runs_ahead = false;
  /// Whether that many bytes come from the disk sooner than that many tokens are read.
  std::function<bool(uint64_t, int32_t)> disk_beats_reading;
  /// The sequences that decode together.
  int32_t clients = 1;
  /// Each has all of the above.
  int32_t replicas = 1;
  /// Otherwise the replicas take turns.
  bool routes_by_events = true;
  /// The requests that a router has under way. 0 is one for each replica.
  int32_t in_flight = 0;
  /// There is a shared tier if it is set. It is as `disk_beats_reading`.
  std::function<bool(uint64_t, int32_t)> remote_beats_reading;

  /// The models of other engines have one tier, as large as Reprise's two in memory together.
  uint64_t peer_bytes() const { return *cache.device_bytes + *cache.ram_bytes; }
};

struct Served {
  /// The tokens that were not computed again.
  int32_t hit = 0;
  Fetch fetch;
  /// Only Reprise tells.
  Gap gap = Gap::kNone;
  /// Unless it is set, the replicas take turns.
  std::optional<int32_t> replica;
};

/// A cache that serves requests one after another. The traffic must outlive it.
class Policy {
 public:
  virtual ~Policy() = default;
  virtual Served serve(RequestIndex index) = 0;
};

/// Reprise's own scheduler, cache and cold tiers, in each of the replicas.
std::unique_ptr<Policy> make_reprise(const Traffic& traffic, const Setting& setting);
/// It keeps all that was ever read, and resumes at any token.
std::unique_ptr<Policy> make_bound(const Traffic& traffic, const Setting& setting);

// Models of other engines. docs/simulate.md gives their rules.
std::unique_ptr<Policy> make_vllm(const Traffic& traffic, const Setting& setting);
std::unique_ptr<Policy> make_sglang(const Traffic& traffic, const Setting& setting);
std::unique_ptr<Policy> make_llama_cpp(const Traffic& traffic, const Setting& setting);

}  // namespace reprise::simulate
