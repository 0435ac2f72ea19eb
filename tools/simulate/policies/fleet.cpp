// Replicas behind a router, which may share a tier.

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "tools/simulate/policies/replica.h"

namespace reprise::simulate {
namespace {

/// It keeps the names of all objects for ever, and none of their contents.
class BucketLedger final : public shared::ObjectStore {
 public:
  std::string location() const override { return "the ledger"; }
  bool has(const std::string& name, shared::Clock::time_point) override {
    return names_.contains(root_hash(name));
  }
  std::optional<size_t> get(const std::string& name, std::span<std::byte>,
                            shared::Clock::time_point deadline) override {
    return has(name, deadline) ? std::optional<size_t>(0) : std::nullopt;
  }
  void put(const std::string& name, std::span<const std::byte>,
           shared::Clock::time_point) override {
    names_.insert(root_hash(name));
  }

 private:
  std::unordered_set<uint64_t> names_;
};

/// Picks the replica with the least to read: the request's pages that it lacks, and those that it
/// lacked of the requests in flight.
class EventRouter {
 public:
  EventRouter(int32_t replicas, int32_t in_flight) : in_flight_(in_flight), loads_(replicas) {}

  void note(int32_t replica, const PageEvent& event) {
    std::vector<int32_t>& holders = holders_[event.hash];
    event.tokens.empty() ? void(std::erase(holders, replica)) : holders.push_back(replica);
    if (holders.empty()) holders_.erase(event.hash);
  }

  int32_t route(std::string_view salt, std::span<const TokenId> tokens) {
    if (std::ssize(latest_) == in_flight_) {
      loads_[latest_.front().first] -= latest_.front().second;
      latest_.pop_front();
    }
    std::vector<int64_t> missing(loads_.size(), divide_up<int64_t>(std::ssize(tokens), kPageRows));
    for (uint64_t hash = root_hash(salt); tokens.size() >= kPageRows;
         tokens = tokens.subspan(kPageRows)) {
      hash = page_hash(hash, tokens.first(kPageRows));
      const auto found = holders_.find(hash);
      if (found == holders_.end()) break;
      for (const int32_t replica : found->second) --missing[replica];
    }
    const auto cost_of = [&](size_t replica) {
      return std::pair(missing[replica] + loads_[replica], missing[replica]);
    };
    // Equals take turns.
    size_t chosen = ++turn_ % loads_.size();
    for (size_t replica = 0; replica < loads_.size(); ++replica) {
      if (cost_of(replica) < cost_of(chosen)) chosen = replica;
    }
    loads_[chosen] += missing[chosen];
    latest_.emplace_back(chosen, missing[chosen]);
    return static_cast<int32_t>(chosen);
  }

 private:
  int32_t in_flight_;
  /// The replicas and missing pages of the requests in flight.
  std::deque<std::pair<size_t, int64_t>> latest_;
  std::vector<int64_t> loads_;
  std::unordered_map<uint64_t, std::vector<int32_t>> holders_;
  size_t turn_ = 0;
};

class Fleet final : public Policy {
 public:
  Fleet(const Traffic& traffic, const Setting& setting) : traffic_(traffic) {
    if (setting.routes_by_events && setting.replicas > 1)
      router_.emplace(setting.replicas,
                      setting.in_flight > 0 ? setting.in_flight : setting.replicas);
    for (int32_t replica = 0; replica < setting.replicas; ++replica) {
      FleetLinks links{setting.remote_beats_reading ? &bucket_ : nullptr};
      if (router_) links.on_page = std::bind_front(&EventRouter::note, &*router_, replica);
      replicas_.push_back(make_replica(traffic, setting, std::move(links)));
    }
  }

  Served serve(RequestIndex index) override {
    auto chosen = static_cast<int32_t>(served_++ % replicas_.size());
    if (router_) {
      const Arrival& arrival = traffic_.requests[index];
      fill_tokens(traffic_, index, arrival.prompt_tokens, tokens_);
      chosen = router_->route(std::to_string(arrival.salt), tokens_);
    }
    Served served = replicas_[chosen]->serve(index);
    served.replica = chosen;
    return served;
  }

 private:
  const Traffic& traffic_;
  BucketLedger bucket_;
  std::optional<EventRouter> router_;
  std::vector<std::unique_ptr<Policy>> replicas_;
  std::vector<TokenId> tokens_;
  size_t served_ = 0;
};

}  // namespace

std::unique_ptr<Policy> make_reprise(const Traffic& traffic, const Setting& setting) {
  return std::make_unique<Fleet>(traffic, setting);
}

}  // namespace reprise::simulate
