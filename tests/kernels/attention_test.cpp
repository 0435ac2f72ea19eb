// rope_append, the splice and attention, which only make sense together.

#include <algorithm>
#include <cmath>

#include "tests/kernels/sequence_rig.h"
#include "tests/support/back_end.h"

namespace reprise {
namespace {

constexpr float kEpsilon = 1e-6F;

struct Layer {
  AttentionShape shape;
  int32_t pairs;
  /// Has q and k norms, an output gate and a scaled rotation.
  bool is_gated;
  double value_scale = 1;
};

constexpr Layer kQwen{{4, 1, 256}, 32, true};
constexpr Layer kLayers[] = {
    kQwen, {{6, 2, 64}, 32, false}, {{2, 2, 128}, 21, true}, {{20, 1, 64}, 32, false}};

// An input row is q, the gate, k and v. An output row is the rotated q, then the result.
class AttentionRig : public SequenceRig {
 public:
  AttentionRig(Device& device, const Layer& layer)
      : SequenceRig(device, {.attention_layers = 1, .attention = layer.shape}), layer_(layer) {}

  Row rotated(const Row& x, int32_t first, int32_t position, const Row& norm) const {
    Row head(x.begin() + first, x.begin() + first + shape_.head_size);
    if (layer_.is_gated) {
      rms_norm(head, norm, 1, kEpsilon);
      std::ranges::transform(head, head.begin(), as_bf16);
    }
    for (int32_t i = 0; i < layer_.pairs; ++i) {
      const double angle = static_cast<float>(position * frequencies_[i]);
      const double a = head[i] * rotation_scale();
      const double b = head[i + layer_.pairs] * rotation_scale();
      head[i] = a * std::cos(angle) - b * std::sin(angle);
      head[i + layer_.pairs] = b * std::cos(angle) + a * std::sin(angle);
    }
    std::ranges::transform(head, head.begin(), as_bf16);
    return head;
  }

  /// Checks each head of the rows at `positions`.
  void expect_float64(const Grid& x, const Grid& actual, std::span<const int32_t> positions) const {
    const int32_t size = shape_.head_size;
    for (int32_t head = 0; head < shape_.query_heads; ++head) {
      const int32_t k_at = 2 * shape_.query_width() + head / shape_.group() * size;
      Grid keys;
      for (const Row& row : x)
        keys.push_back(rotated(row, k_at, static_cast<int32_t>(keys.size()), k_norm_));
      for (const int32_t position : positions) {
        const Row q = rotated(x[position], head * size, position, q_norm_);
        Row y = attend(q, keys, x, k_at + shape_.kv_width(), position);
        for (int32_t i = 0; layer_.is_gated && i < size; ++i) {
          y[i] *= sigmoid(x[position][shape_.query_width() + head * size + i]);
        }
        const auto first = actual[position].begin() + head * size;
        const auto result = first + shape_.query_width();
        ASSERT_TRUE(rows_near({Row(first, first + size)}, {q}, kBf16Error)) << position;
        ASSERT_TRUE(rows_near({Row(result, result + size)}, {y}, 3 * kBf16Error)) << position;
      }
    }
  }

 private:
  float rotation_scale() const { return layer_.is_gated ? 1.25F : 1; }
  float scale() const { return 1.5F / std::sqrt(static_cast<float>(shape_.head_size)); }
  int32_t width() const { return 2 * (shape_.query_width() + shape_.kv_width()); }

  Row attend(const Row& q, const Grid& keys, const Grid& x, int32_t v_at, int32_t position) const {
    Row y(q.size());
    double mass = 0;
    for (int32_t key = 0; key <= position; ++key) {
      double score = 0;
      for (size_t i = 0; i < q.size(); ++i) score += q[i] * keys[key][i];
      const double weight = std::exp(score * scale());
      for (size_t i = 0; i < y.size(); ++i) y[i] += weight * x[key][v_at + i];
      mass += weight;
    }
    for (double& value : y) value /= mass;
    return y;
  }

  Row input(uint64_t seed) const override {
    Row row = random_row(seed, width(), -2, 2);
    for (double& value : std::span(row).last(shape_.kv_width()))
      value = as_bf16(value * layer_.value_scale);
    return row;
  }

  Grid launch(const Step& step, const Grid& inputs) override {
    const int32_t queries = shape_.query_width();
    const int32_t keys = shape_.kv_width();
    const DeviceGrid<Bf16> input(device_, step.bucket, width(), inputs);
    const DeviceGrid<Bf16> output(device_, step.bucket, 2 * queries);
    const Rows<const Bf16> x = input.rows();
    const Rows<Bf16> q = output.rows().columns(0, queries);
    const bool gated = layer_.is_gated;
    device_.launch(RopeAppendArgs{
        step, shape_, x.columns(0, queries), x.columns(2 * queries, keys),
        x.columns(2 * queries + keys, keys), gated ? q_norm_on_device_.data() : nullptr,
        gated ? k_norm_on_device_.data() : nullptr, 1, kEpsilon, frequencies_on_device_.data(),
        layer_.pairs, rotation_scale(), blocks(), q});
    device_.launch(SpliceArgs{step, blocks(), 2 * shape_.kv_heads, 2 * shape_.head_size});
    device_.launch(AttentionArgs{
        step, shape_, q, gated ? x.columns(queries, queries) : Rows<const Bf16>(), scale(),
        blocks(), workspace_.get(), output.rows().columns(queries, queries)});
    return output.fetch(static_cast<int32_t>(inputs.size()));
  }

  Layer layer_;
  AttentionShape shape_ = layer_.shape;
  Row frequencies_ = random_row(1, layer_.pairs, 0, 1);
  Row q_norm_ = random_row(2, shape_.head_size, -0.5F, 0.5F);
  Row k_norm_ = random_row(3, shape_.head_size, -0.5F, 0.5F);
  DeviceGrid<float> frequencies_on_device_{device_, frequencies_};
  DeviceGrid<float> q_norm_on_device_{device_, q_norm_};
  DeviceGrid<float> k_norm_on_device_{device_, k_norm_};
  Buffer workspace_ = filled(device_, device_.workspace_bytes(limits_, {}, shape_, 1).attention, 0);
};

using Attention = BackEndTest;
REPRISE_ON_EVERY_BACK_END(Attention);

TEST_P(Attention, AgreesWithFloat64) {
  for (const Layer& layer : kLayers) {
    AttentionRig rig(device(), layer);
    const Tokens tokens = random_tokens(1, 150);
    std::vector<int32_t> positions(tokens.size());
    std::ranges::generate(positions, [next = 0]() mutable { return next++; });
    rig.expect_float64(rig.inputs(tokens), rig.cold(tokens), positions);
  }
}

TEST_P(Attention, MergesSegmentsInLongSequences) {
  AttentionRig rig(device(), {{3, 1, 64}, 32, true});
  const Tokens tokens = random_tokens(1, 2100);
  rig.expect_float64(rig.inputs(tokens), rig.cold(tokens), {{1023, 1024, 1030, 2047, 2048, 2099}});
  rig.expect_exact_decoding(2040);
}

TEST_P(Attention, SubnormalSumsOfALongSequenceDecodeExactly) {
  // With three heads, a tile lies across the end of a segment.
  AttentionRig(device(), {{3, 1, 64}, 32, false, 0x1p-127}).expect_exact_decoding(1020);
}

TEST_P(Attention, TakesZeroRows) { EXPECT_TRUE(AttentionRig(device(), kQwen).step({}).empty()); }

TEST_P(Attention, DecodesTheBitsOfAPrefill) {
  for (const Layer& layer : kLayers) AttentionRig(device(), layer).expect_exact_decoding(200);
}

TEST_P(Attention, DecodesTheBitsOfALongPrefill) {
  AttentionRig(device(), kQwen).expect_exact_decoding(1020);
}

TEST_P(Attention, BranchesShareTheSegmentsOfALongPrefix) {
  for (const Layer& layer : {kQwen, kLayers[1]}) {
    AttentionRig rig(device(), layer);
    const Tokens tokens = random_tokens(1, 2110);
    const Grid cold = rig.cold(tokens);
    // Each branch has the trunk's tokens, from another place on. The first few share less of it.
    std::vector<Prefix> forks(45);
    reprise::Run trunk{.tokens = tokens};
    std::vector<reprise::Run> branches;
    Grid expected;
    for (int32_t i = 0; i < std::ssize(forks); ++i) {
      const int32_t start = (i < 4 ? 1022 : 2042) + i;
      const int32_t count = 1 + i % 4;
      trunk.checkpoints.push_back({start, &forks[i]});
      branches.push_back({.parent = &forks[i], .tokens = std::span(tokens).subspan(start, count)});
      expected.insert(expected.end(), cold.begin() + start, cold.begin() + start + count);
    }
    rig.step({&trunk, 1});
    EXPECT_TRUE(same_bits(rig.step(branches), expected));
    EXPECT_GT(rig.shared_queries, 200);
  }
}

TEST_P(Attention, ForksKeepTheBitsOfAColdRun) {
  AttentionRig(device(), kLayers[0]).expect_exact_forests(1);
  AttentionRig(device(), kLayers[1]).expect_exact_forests(2);
}

}  // namespace
}  // namespace reprise
