#include "runtime/weights/adapter_assembly.h"

#include <cstring>

#include "kernels/adapt/adapter_layout.h"
#include "kernels/support/format.h"
#include "kernels/support/rows.h"
#include "runtime/operations/expect.h"
#include "runtime/program/program_generated.h"

namespace reprise {
namespace {

/// The weight of each site, in order.
std::vector<const rpx::Weight*> site_weights(const Program& program) {
  const Stage& trunk = *program.computation().stage(kTrunk);
  std::vector<const rpx::Weight*> weights;
  for (const Operation& operation : trunk.operations) {
    if (operation.kind != &operations::adapt) continue;
    const OperationView op = program.view(trunk, operation);
    expect_equal("an adapter's site", op.count("site"), weights.size());
    weights.push_back(program.root().weights()->Get(op.operand("weight").index));
  }
  return weights;
}

/// Where one output of a site finds its row of B.
struct SiteOutput {
  /// Null if its module is not adapted.
  const Bf16* b = nullptr;
  /// Its module's place in the site's rank.
  int32_t first_step = 0;
  int32_t rank = 0;
};

class AdapterWriter {
 public:
  AdapterWriter(const rpx::Program& program, const std::map<std::string, LowRank>& modules,
                size_t sites)
      : bytes(sites * sizeof(AdapterSite)), program_(program), modules_(modules) {}

  void add_site(size_t index, const rpx::Weight& weight) {
    AdapterSite site{.a_offset = bytes.size()};
    const std::vector<SiteOutput> outputs = append_a(weight, site.rank);
    if (site.rank == 0) return;
    std::vector<AdapterPanel> panels;
    for (std::span rest = outputs; !rest.empty();) {
      const size_t count = std::min<size_t>(rest.size(), kAdapterPanelOutputs);
      panels.push_back(append_panel(rest.first(count)));
      rest = rest.subspan(count);
    }
    site.panels_offset = append(panels);
    std::memcpy(&bytes[index * sizeof(site)], &site, sizeof(site));
  }

  std::vector<std::byte> bytes;

 private:
  /// Appends the A of each module in the weight, and adds their ranks to `rank`.
  std::vector<SiteOutput> append_a(const rpx::Weight& weight, int32_t& rank) {
    std::map<uint32_t, int32_t> first_steps;
    std::vector<SiteOutput> outputs;
    for (const rpx::WeightPart* part : *weight.parts()) {
      const auto found = modules_.find(program_.tensors()->Get(part->tensor())->name()->str());
      if (found == modules_.end()) {
        outputs.resize(outputs.size() + size_t{part->runs()} * part->run_rows());
        continue;
      }
      const LowRank& own = found->second;
      const auto [place, is_new] = first_steps.try_emplace(part->tensor(), rank / kRankStep);
      if (is_new) {
        const int32_t padded = round_up(own.rank, kRankStep);
        rank += padded;
        if (rank > kMaxSiteRank)
          fail("the modules that share the input of {} have a rank of over {} together",
               found->first, grouped(kMaxSiteRank));
        append(own.a);
        append(std::vector<Bf16>(size_t{weight.columns()} * (padded - own.rank)));
      }
      for (size_t run = 0; run < part->runs(); ++run) {
        const size_t first = part->first_row() + run * part->run_stride();
        for (size_t row = first; row < first + part->run_rows(); ++row)
          outputs.push_back({&own.b.at(row * own.rank), place->second, own.rank});
      }
    }
    return outputs;
  }

  AdapterPanel append_panel(std::span<const SiteOutput> outputs) {
    int32_t first = INT32_MAX;
    int32_t end = 0;
    for (const SiteOutput& output : outputs) {
      if (output.b == nullptr) continue;
      first = std::min(first, output.first_step);
      end = std::max(end, output.first_step + divide_up(output.rank, kRankStep));
    }
    if (end == 0) return {};
    std::vector<Bf16> values((end - first) * kAdapterPanelOutputs * kRankStep);
    for (size_t index = 0; index < outputs.size(); ++index) {
      const SiteOutput& output = outputs[index];
      for (int32_t i = 0; i < output.rank; ++i) {
        const int32_t step = output.first_step - first + i / kRankStep;
        values[(step * kAdapterPanelOutputs + index) * kRankStep + i % kRankStep] = output.b[i];
      }
    }
    return {append(values), first, end - first};
  }

  /// Returns where the items start.
  template <typename Item>
  uint64_t append(const std::vector<Item>& items) {
    const std::span<const std::byte> more = std::as_bytes(std::span(items));
    bytes.insert(bytes.end(), more.begin(), more.end());
    return bytes.size() - more.size();
  }

  const rpx::Program& program_;
  const std::map<std::string, LowRank>& modules_;
};

}  // namespace

std::map<std::string, AdaptableMatrix> adaptable_matrices(const Program& program) {
  std::map<std::string, AdaptableMatrix> matrices;
  for (const rpx::Weight* weight : site_weights(program)) {
    for (const rpx::WeightPart* part : *weight->parts()) {
      const rpx::Tensor& tensor = *program.root().tensors()->Get(part->tensor());
      const AdaptableMatrix own{static_cast<int32_t>(tensor.shape()->Get(0)),
                                static_cast<int32_t>(weight->columns())};
      if (matrices.try_emplace(tensor.name()->str(), own).first->second.inputs != own.inputs)
        fail("two tensors are named {}", tensor.name()->string_view());
    }
  }
  return matrices;
}

std::vector<std::byte> assemble_adapter(const Program& program,
                                        const std::map<std::string, LowRank>& modules) {
  const std::vector<const rpx::Weight*> weights = site_weights(program);
  AdapterWriter writer(program.root(), modules, weights.size());
  for (size_t site = 0; site < weights.size(); ++site) writer.add_site(site, *weights[site]);
  return std::move(writer.bytes);
}

}  // namespace reprise
