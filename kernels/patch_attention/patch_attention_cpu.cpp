#include <array>
#include <cmath>

#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/patch_attention/patch_attention.h"
#include "kernels/support/pinned_math.h"

namespace reprise::cpu {
namespace {

constexpr int32_t kQueries = 48;
constexpr int32_t kKeys = 128;
constexpr int32_t kKeyPitch = spread_pitch(kKeys);
constexpr int32_t kHeadPitch = round_up(kMaxPatchHeadSize, kLanes);

/// One head's keys and values for kKeys patches. What the image or the head lacks is zeros.
struct KeyBlock {
  /// Transposed.
  float keys[kMaxPatchHeadSize][kKeyPitch];
  float values[kKeys][kHeadPitch];
};

void gather(const PatchAttentionArgs& args, int32_t head, int32_t first, KeyBlock& block) {
  block = {};
  for (int32_t key = 0; key < std::min(kKeys, *args.rows.live - first); ++key) {
    const Bf16* from = args.key(first + key, head);
    for (int32_t i = 0; i < args.head_size; ++i) block.keys[i][key] = to_float(from[i]);
    widen(args.value(first + key, head), std::span(block.values[key], args.head_size));
  }
}

/// The softmax of one query over the keys so far.
struct RunningSoftmax {
  /// Turns the first `keys` scores into weights, and rescales what the earlier keys have added.
  void weigh(const Simd& simd, float* scores, int32_t keys, std::span<float> sums) {
    std::fill(scores + keys, scores + kKeys, -INFINITY);
    std::array<float, kLanes> lanes;
    lanes.fill(largest);
    for (int32_t first = 0; first < kKeys; first += kLanes) {
      for (int32_t i = 0; i < kLanes; ++i) lanes[i] = std::max(lanes[i], scores[first + i]);
    }
    const float next = std::ranges::max(lanes);
    for (int32_t i = 0; i < kKeys; ++i) scores[i] -= next;
    simd.exponentiate(scores, kKeys);
    lanes.fill(0);
    for (int32_t first = 0; first < kKeys; first += kLanes) {
      for (int32_t i = 0; i < kLanes; ++i) lanes[i] += scores[first + i];
    }
    const float decay = pinned::exp(largest - next);
    for (float& sum : sums) sum *= decay;
    total = std::accumulate(lanes.begin(), lanes.end(), total * decay);
    largest = next;
  }

  float largest = -INFINITY;
  float total = 0;
};

void attend(const Simd& simd, const PatchAttentionArgs& args, int32_t head, int32_t first,
            std::span<const KeyBlock> blocks) {
  const int32_t size = args.head_size;
  const int32_t rows = std::min(kQueries, *args.rows.live - first);
  const float scale = 1 / std::sqrt(static_cast<float>(size));
  alignas(64) float queries[kQueries][kHeadPitch];
  alignas(64) float scores[kQueries][kKeyPitch];
  alignas(64) float sums[kQueries][kHeadPitch] = {};
  std::array<RunningSoftmax, kQueries> softmaxes;
  for (int32_t row = 0; row < rows; ++row) {
    const Bf16* from = args.query(first + row, head);
    for (int32_t i = 0; i < size; ++i) queries[row][i] = to_float(from[i]) * scale;
  }
  int32_t keys_left = *args.rows.live;
  for (const KeyBlock& block : blocks) {
    simd.multiply({rows, kKeys, size, queries[0], kHeadPitch, 1, block.keys[0], kKeyPitch,
                   scores[0], kKeyPitch});
    for (int32_t row = 0; row < rows; ++row)
      softmaxes[row].weigh(simd, scores[row], std::min(kKeys, keys_left), sums[row]);
    simd.multiply({rows, round_up(size, kLanes), kKeys, scores[0], kKeyPitch, 1, block.values[0],
                   kHeadPitch, sums[0], kHeadPitch, /*adds=*/true});
    keys_left -= kKeys;
  }
  for (int32_t row = 0; row < rows; ++row) {
    for (float& sum : sums[row]) sum /= softmaxes[row].total;
    narrow(std::span(sums[row], size), args.y[first + row] + head * size);
  }
}

}  // namespace

void run(Cpu& cpu, const PatchAttentionArgs& args) {
  const int32_t count = *args.rows.live;
  std::vector<KeyBlock> blocks(divide_up(count, kKeys));
  for (int32_t head = 0; head < args.y.width / args.head_size; ++head) {
    cpu.pool->run(divide_up(count, kKeys),
                  [&](int32_t index) { gather(args, head, index * kKeys, blocks[index]); });
    cpu.pool->run(divide_up(count, kQueries),
                  [&](int32_t index) { attend(cpu.simd, args, head, index * kQueries, blocks); });
  }
}

}  // namespace reprise::cpu
