#include "tools/simulate/policies/policy.h"

namespace reprise::simulate {
namespace {

class Bound final : public Policy {
 public:
  explicit Bound(const Traffic& traffic) : traffic_(traffic), read_(traffic.requests.size()) {}

  Served serve(RequestIndex index) override {
    const Arrival& request = traffic_.requests[index];
    int32_t matched = 0;
    for (const auto [owner, start, end] : traffic_.path_of(index, request.read_tokens())) {
      matched = std::max(matched, std::min(read_[owner], end));
      read_[owner] = std::max(read_[owner], end);
    }
    return {std::min(matched, request.prompt_tokens - 1)};
  }

 private:
  const Traffic& traffic_;
  /// By owner, how far its positions have been read.
  std::vector<int32_t> read_;
};

}  // namespace

std::unique_ptr<Policy> make_bound(const Traffic& traffic, const Setting&) {
  return std::make_unique<Bound>(traffic);
}

}  // namespace reprise::simulate
