// rope_append, the splice and attention, which only make sense together.

#include "kernels/attention/attention.h"

#include <algorithm>
#include <cmath>

#include "kernels/kv/coding_cpu.h"
#include "kernels/rope_append/rope_append.h"
#include "kernels/row_copy/row_copy.h"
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
  /// Some heads are zeros, have one huge value, or lie wholly past the range of fp16.
  bool is_extreme = false;
  /// If not 0, each row picks that many blocks of 4 keys.
  int32_t picks = 0;
};

constexpr Layer kQwen{{4, 1, 256}, 32, true};
constexpr Layer kLayers[] = {
    kQwen, {{6, 2, 64}, 32, false}, {{2, 2, 128}, 21, true}, {{20, 1, 64}, 32, false}};

std::vector<Layer> coded_layers() {
  std::vector<Layer> layers;
  const auto add = [&](Layer layer, KvFormat format) {
    layer.shape.kv = format;
    layers.push_back(layer);
  };
  for (const auto& [name, format] : std::span(kKvFormats).subspan(1)) {
    for (const Layer& layer : std::span(kLayers).first(3)) add(layer, format);
  }
  add(kLayers[1], {KvEncoding::kBf16, KvEncoding::kRotatedInt8});
  add(kLayers[2], {KvEncoding::kRotatedQ4, KvEncoding::kBf16});
  return layers;
}

Row hadamard(const Row& head) {
  Row result(head.size());
  for (size_t i = 0; i < head.size(); ++i) {
    for (size_t j = 0; j < head.size(); ++j)
      result[i] += std::popcount(i & j) % 2 == 0 ? head[j] : -head[j];
    result[i] /= std::sqrt(static_cast<double>(head.size()));
  }
  return result;
}

// An input row is q, the gate, k, v and its picks. An output row is the rotated q, then the result.
class AttentionRig : public SequenceRig {
 public:
  AttentionRig(Device& device, const Layer& layer)
      : SequenceRig(device, {.attention_layers = 1, .attention = layer.shape}), layer_(layer) {}

  Row turned(const Row& x, int32_t first, int32_t position, const Row& norm) const {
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
    return head;
  }

  /// A head's keys or values as the pages hold them, each within its codec's error of `exact`.
  Grid stored(const Prefix& slot, int32_t head, bool values, const Grid& exact) const {
    const KvEncoding encoding = shape_.kv.of(values);
    const int32_t size = shape_.head_size;
    Grid rows;
    for (const BlockRef& page : slot.pages) {
      std::vector<uint16_t> bytes = halves_in(page->id, shape_.page_bytes() / 2);
      std::vector<float> plane(kPageRows * size);
      cpu::decode_rows({reinterpret_cast<std::byte*>(bytes.data()), shape_, head, values}, 0,
                       kPageRows, size, plane.data());
      for (auto at = plane.begin(); at != plane.end() && rows.size() < exact.size(); at += size) {
        const Row row(at, at + size);
        const Row wanted = is_rotated(encoding) ? hadamard(exact[rows.size()]) : exact[rows.size()];
        double peak = 0;
        for (const double value : wanted) peak = std::max(peak, std::abs(value));
        // The norm before it rounds to bf16, which may go either way.
        const double slack = layer_.is_gated && !values ? 0x1p-7 : 0;
        const double steps = kv::with_codec(encoding, [](auto codec) {
          return codec.kBits == 4 ? 7.9 : codec.kBits == 8 ? 250.0 : 2000.0;
        });
        for (int32_t i = 0; i < size; ++i)
          EXPECT_NEAR(row[i], wanted[i],
                      peak * (slack + 1 / (encoding == KvEncoding::kBf16 ? 250 : steps)));
        rows.push_back(row);
      }
    }
    return rows;
  }

  /// Checks each head of the rows at `positions`.
  void expect_float64(const Tokens& tokens, std::span<const int32_t> positions) {
    Prefix slot;
    const Grid x = inputs(tokens);
    const Grid actual = step({{reprise::Run{.tokens = tokens, .slot = &slot}}});
    const int32_t size = shape_.head_size;
    Grid keys;
    Grid values;
    for (int32_t head = 0; head < shape_.query_heads; ++head) {
      if (head % shape_.group() == 0)
        std::tie(keys, values) = keys_and_values(x, slot, head / shape_.group());
      for (const int32_t position : positions) {
        Row q = turned(x[position], head * size, position, q_norm_);
        if (is_rotated(shape_.kv.keys)) q = hadamard(q);
        std::ranges::transform(q, q.begin(), as_bf16);
        Row y = attend(q, keys, values, seen_by(x[position], position));
        if (is_rotated(shape_.kv.values)) y = hadamard(y);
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

  std::pair<Grid, Grid> keys_and_values(const Grid& x, const Prefix& slot, int32_t head) const {
    const int32_t k_at = 2 * shape_.query_width() + head * shape_.head_size;
    Grid keys;
    Grid values;
    for (const Row& row : x) {
      Row& key = keys.emplace_back(turned(row, k_at, static_cast<int32_t>(keys.size()), k_norm_));
      if (shape_.kv.is_plain()) std::ranges::transform(key, key.begin(), as_bf16);
      const auto first = row.begin() + k_at + shape_.kv_width();
      values.emplace_back(first, first + shape_.head_size);
    }
    if (shape_.kv.is_plain()) return {keys, values};
    return {stored(slot, head, false, keys), stored(slot, head, true, values)};
  }

  std::vector<int32_t> seen_by(const Row& x, int32_t position) const {
    const int32_t full = layer_.picks > 0 ? (position + 1) / 4 : 0;
    std::vector<int32_t> seen;
    seen.reserve(position + 1);
    for (int32_t i = 0; i < 4 * std::min(full, layer_.picks); ++i)
      seen.push_back(4 * std::min(static_cast<int32_t>(x[width() + i / 4]), full - 1) + i % 4);
    for (int32_t key = 4 * full; key <= position; ++key) seen.push_back(key);
    return seen;
  }

  Row attend(const Row& q, const Grid& keys, const Grid& values,
             const std::vector<int32_t>& seen) const {
    Row y(q.size());
    double mass = 0;
    for (const int32_t key : seen) {
      double score = 0;
      for (size_t i = 0; i < q.size(); ++i) score += q[i] * keys[key][i];
      const double weight = std::exp(score * scale());
      for (size_t i = 0; i < y.size(); ++i) y[i] += weight * values[key][i];
      mass += weight;
    }
    for (double& value : y) value /= mass;
    return y;
  }

  Row input(uint64_t seed) const override {
    Row row = random_row(seed, width(), -2, 2);
    for (double& value : std::span(row).last(shape_.kv_width()))
      value = as_bf16(value * layer_.value_scale);
    for (int32_t i = 0; i < layer_.picks; ++i)
      row.push_back(static_cast<double>(random_bits(seed, i) % 180));
    if (!layer_.is_extreme) return row;
    const std::span cell = std::span(row).last(2 * shape_.kv_width());
    if (seed % 5 == 0) std::ranges::fill(cell, 0);
    if (seed % 5 == 1) cell[seed % cell.size()] = -0x1p127;
    for (double& value : cell) value *= seed % 5 == 2 ? 0x1p17 : seed % 5 == 3 ? 0x1p-30 : 1;
    return row;
  }

  Grid launch(const Step& step, const Grid& inputs) override {
    const int32_t queries = shape_.query_width();
    const int32_t keys = shape_.kv_width();
    Grid picks;
    for (const Row& row : inputs) picks.emplace_back(row.begin() + width(), row.end());
    const DeviceGrid<float> picked(device_, step.bucket, layer_.picks, picks);
    const DeviceGrid<Bf16> input(device_, step.bucket, width() + layer_.picks, inputs);
    const DeviceGrid<Bf16> output(device_, step.bucket, 2 * queries);
    const Rows<const Bf16> x = input.rows();
    const Rows<Bf16> q = output.rows().columns(0, queries);
    const bool gated = layer_.is_gated;
    device_.launch(RopeAppendArgs{
        step, shape_, x.columns(0, queries), x.columns(2 * queries, keys),
        x.columns(2 * queries + keys, keys), gated ? q_norm_on_device_.data() : nullptr,
        gated ? k_norm_on_device_.data() : nullptr, 1, kEpsilon, frequencies_on_device_.data(),
        layer_.pairs, rotation_scale(), blocks(), q});
    device_.launch(SpliceArgs{step, {blocks()}, strips_of(shape_)});
    device_.launch(AttentionArgs{step,
                                 shape_,
                                 q,
                                 gated ? x.columns(queries, queries) : Rows<const Bf16>(),
                                 scale(),
                                 blocks(),
                                 workspace_.get(),
                                 output.rows().columns(queries, queries),
                                 false,
                                 layer_.picks > 0 ? picked.rows() : Rows<float>(),
                                 {4}});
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
  Buffer workspace_ =
      filled(device_,
             device_.workspace_bytes(AttentionArgs{.step = {.limits = limits_},
                                                   .shape = shape_,
                                                   .picked = {.width = layer_.picks},
                                                   .key_blocks = {4}}),
             0);
};

using Attention = BackEndTest;
REPRISE_ON_EVERY_BACK_END(Attention);

TEST_P(Attention, AgreesWithFloat64) {
  for (const Layer& layer : kLayers) {
    AttentionRig rig(device(), layer);
    const Tokens tokens = random_tokens(1, 150);
    std::vector<int32_t> positions(tokens.size());
    std::ranges::generate(positions, [next = 0]() mutable { return next++; });
    rig.expect_float64(tokens, positions);
  }
}

TEST_P(Attention, MergesSegmentsInLongSequences) {
  AttentionRig rig(device(), {{3, 1, 64}, 32, true});
  const Tokens tokens = random_tokens(1, 2100);
  rig.expect_float64(tokens, {{1023, 1024, 1030, 2047, 2048, 2099}});
  rig.expect_exact_decoding(2040);
}

TEST_P(Attention, SubnormalSumsOfALongSequenceDecodeExactly) {
  // With three heads, a tile lies across the end of a segment.
  AttentionRig(device(), {{3, 1, 64}, 32, false, 0x1p-127}).expect_exact_decoding(1020);
}

TEST_P(Attention, CodedPagesAgreeWithFloat64) {
  for (const Layer& layer : coded_layers()) {
    SCOPED_TRACE(name_of(layer.shape.kv) + std::to_string(layer.shape.head_size));
    AttentionRig(device(), layer).expect_float64(random_tokens(1, 70), {{0, 1, 37, 63, 64, 69}});
  }
}

TEST_P(Attention, CodedPagesDecodeAndForkExactlyInLongRuns) {
  const std::vector<Layer> layers = coded_layers();
  for (size_t i = 0; i < layers.size(); ++i) {
    SCOPED_TRACE(name_of(layers[i].shape.kv) + std::to_string(layers[i].shape.head_size));
    AttentionRig rig(device(), layers[i]);
    rig.expect_exact_decoding(i % 4 == 0 ? 1020 : 130);
    if (i % 4 == 1) rig.expect_exact_forests(1);
  }
}

TEST_P(Attention, ExtremeKeysAndValuesEncodeToFiniteOnes) {
  for (Layer layer : coded_layers()) {
    SCOPED_TRACE(name_of(layer.shape.kv) + std::to_string(layer.shape.head_size));
    // The norm of a gated layer would tame the keys.
    layer.is_gated = false;
    layer.is_extreme = true;
    AttentionRig rig(device(), layer);
    for (const Row& row : rig.cold(random_tokens(1, 70)))
      ASSERT_TRUE(std::ranges::all_of(row, [](double value) { return std::isfinite(value); }));
    rig.expect_exact_decoding(130);
  }
}

TEST_P(Attention, TakesZeroRows) { EXPECT_TRUE(AttentionRig(device(), kQwen).step({}).empty()); }

TEST_P(Attention, DecodesTheBitsOfAPrefill) {
  for (const Layer& layer : kLayers) AttentionRig(device(), layer).expect_exact_decoding(200);
}

TEST_P(Attention, DecodesTheBitsOfALongPrefill) {
  AttentionRig(device(), kQwen).expect_exact_decoding(1020);
}

TEST_P(Attention, ThreadsThatShareATileKeepItsBits) {
  if (device().kind() != DeviceKind::kCpu) GTEST_SKIP() << "only a CPU has threads to set";
  for (const int32_t threads : {4, 7}) {
    device().set_threads(threads);
    for (const Layer& layer : {kQwen, kLayers[1], kLayers[2], coded_layers()[13]})
      AttentionRig(device(), layer).expect_exact_decoding(200);
    AttentionRig(device(), kQwen).expect_exact_forests(1);
  }
  AttentionRig(device(), kQwen).expect_exact_decoding(1020);
}

TEST_P(Attention, BranchesShareTheSegmentsOfALongPrefix) {
  for (const Layer& layer : {kQwen, kLayers[1], coded_layers()[13]}) {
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

TEST_P(Attention, SeesOnlyThePickedKeysOfLongSequences) {
  // A GPU takes the keys of 136 blocks in two segments.
  for (const auto& [name, format] : kKvFormats) {
    SCOPED_TRACE(name);
    const bool is_large = format.is_plain() || name == "k8v4";
    const AttentionShape shape =
        is_large ? AttentionShape{12, 1, 256, format} : AttentionShape{4, 2, 64, format};
    AttentionRig rig(
        device(), {.shape = shape, .pairs = 32, .is_gated = is_large, .picks = is_large ? 136 : 8});
    if (is_large) rig.expect_float64(random_tokens(1, 560), {{0, 3, 4, 511, 513, 542, 547, 559}});
    if (!is_large) rig.expect_float64(random_tokens(1, 150), {{0, 2, 3, 30, 35, 64, 149}});
    rig.expect_exact_decoding(130);
  }
  AttentionRig(device(), {.shape = {2, 1, 64}, .pairs = 32, .is_gated = true, .picks = 136})
      .expect_exact_decoding(1020);
}

TEST_P(Attention, ForksKeepTheBitsOfAColdRun) {
  AttentionRig(device(), kLayers[0]).expect_exact_forests(1);
  AttentionRig(device(), kLayers[1]).expect_exact_forests(2);
}

}  // namespace
}  // namespace reprise
