#pragma once

#include "runtime/cache/shared/object_store.h"
#include "tools/simulate/policies/policy.h"

namespace reprise::simulate {

/// What joins a replica to its fleet. Either may be empty.
struct FleetLinks {
  shared::ObjectStore* store = nullptr;
  std::function<void(const PageEvent&)> on_page;
};

/// One engine.
std::unique_ptr<Policy> make_replica(const Traffic& traffic, const Setting& setting,
                                     FleetLinks links);

/// A request's first tokens. Owners stand in for them: a cache only ever asks whether two are
/// equal.
void fill_tokens(const Traffic& traffic, RequestIndex index, int32_t count,
                 std::vector<TokenId>& tokens);

}  // namespace reprise::simulate
