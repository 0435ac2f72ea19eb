#pragma once

// How a low-rank adapter lies in memory. It has one *site* for each product that it may change, and
// starts with their AdapterSites. Offsets count bytes from its start, and are multiples of 16.
//
// Several modules may share a site, since their products were fused. Their ranks then stand side by
// side, and each output has zeros for those of the others.

#include <cstddef>
#include <cstdint>

#include "kernels/support/bf16.h"

namespace reprise {

/// Each module's rank is padded with zeros to a multiple of this.
inline constexpr int32_t kRankStep = 16;
inline constexpr int32_t kMaxSiteRank = 1024;
inline constexpr int32_t kAdapterPanelOutputs = 64;

/// Consecutive outputs of B, with only those steps of the rank in which any of them is not zero.
struct AdapterPanel {
  /// Of Bf16[steps][kAdapterPanelOutputs][kRankStep].
  uint64_t offset = 0;
  int32_t first_step = 0;
  int32_t steps = 0;
};

struct AdapterSite {
  /// Of Bf16[rank][inputs].
  uint64_t a_offset = 0;
  /// Of an AdapterPanel for each kAdapterPanelOutputs outputs.
  uint64_t panels_offset = 0;
  /// 0 if the adapter leaves the product as it is.
  int32_t rank = 0;
  int32_t unused[3] = {};
};

/// One site of an adapter.
class SiteView {
 public:
  REPRISE_ANYWHERE SiteView(const std::byte* adapter, int32_t site)
      : adapter_(adapter), site_(reinterpret_cast<const AdapterSite*>(adapter) + site) {}

  REPRISE_ANYWHERE int32_t rank() const { return site_->rank; }
  REPRISE_ANYWHERE const Bf16* a() const { return at<Bf16>(site_->a_offset); }
  REPRISE_ANYWHERE AdapterPanel panel(int32_t index) const {
    return rank() > 0 ? at<AdapterPanel>(site_->panels_offset)[index] : AdapterPanel();
  }
  /// The kRankStep values of one of the panel's outputs, in one of its steps.
  REPRISE_ANYWHERE const Bf16* b(const AdapterPanel& panel, int32_t step, int32_t output) const {
    return at<Bf16>(panel.offset) + (step * kAdapterPanelOutputs + output) * kRankStep;
  }

 private:
  template <typename T>
  REPRISE_ANYWHERE const T* at(uint64_t offset) const {
    return reinterpret_cast<const T*>(adapter_ + offset);
  }

  const std::byte* adapter_;
  const AdapterSite* site_;
};

}  // namespace reprise
