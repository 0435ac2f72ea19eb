#pragma once

#include <span>

#include "tools/simulate/policies/policy.h"

namespace reprise::simulate {

struct PolicyKind {
  /// On the command line and in JSON.
  const char* name;
  const char* label;
  /// What its figures rest on.
  const char* basis;
  std::unique_ptr<Policy> (*make)(const Traffic&, const Setting&);
};

inline constexpr const char* kPeerBasis = "a model of its source as of August 2026";
inline constexpr PolicyKind kPolicies[] = {
    {"reprise", "Reprise", "the engine's own cache code", make_reprise},
    {"vllm", "vLLM (model)", kPeerBasis, make_vllm},
    {"sglang", "SGLang (model)", kPeerBasis, make_sglang},
    {"llama.cpp", "llama.cpp (model)", kPeerBasis, make_llama_cpp},
    {"bound", "Bound", "an unlimited cache that resumes at any token", make_bound}};

struct Outcome {
  int32_t hit = 0;
  float milliseconds = 0;
  Tier tier = Tier::kNone;
  Gap gap = Gap::kNone;
  int32_t replica = 0;
};

/// One policy's pass over some of the traffic.
struct Replay {
  const PolicyKind* policy;
  Setting setting;
  /// The first so many, in the order of their arrival.
  size_t requests;

  /// In that order.
  std::vector<Outcome> outcomes;
  /// Of the prompts.
  Cost cost;
  /// The device's time for all tokens after the answers' first.
  double decode_ms = 0;
  /// Each replica's part of both.
  std::vector<double> busy_ms;
};

/// Fills in each one's results, which do not depend on the number of threads.
void run_all(std::span<Replay> replays, const Traffic& traffic, const CostModel& costs,
             int32_t threads);

}  // namespace reprise::simulate
