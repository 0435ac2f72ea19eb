// Without tensor cores T buys nothing, so this form solves for U directly, in fp32:
// U_i = R_i − Σ_(j<i) β_i exp(γ_i − γ_j) (k_i·k_j) U_j. A solved row keeps that U alone.

#include <array>
#include <cstring>

#include "kernels/device/cpu/cpu.h"
#include "kernels/device/cpu/floats.h"
#include "kernels/gdn_scan/gdn_scan.h"
#include "kernels/support/pinned_math.h"

namespace reprise::cpu {
namespace {

using Head = std::array<float, kGdnHead>;
using State = std::array<float, kGdnHead * kGdnHead>;
static_assert(sizeof(Head) <= sizeof(SolvedRow));

/// Takes one value head along chains.
class HeadScan {
 public:
  HeadScan(const Simd& simd, const GdnScanArgs& args, int32_t head)
      : simd_(simd),
        args_(args),
        table_(*args.step.table),
        head_(head),
        key_offset_(head / args.shape.group() * kGdnHead),
        value_offset_(args.shape.key_width() + head * kGdnHead) {}

  void scan(const ScanChain& chain) {
    if (chain.after_chunk >= 0) {
      state_ = state_in(args_.handoffs, table_.chunks[chain.after_chunk].handoff);
    } else if (chain.state != kNoBlock) {
      state_ = state_in(args_.states, chain.state);
    } else {
      folded_.fill(0);
      state_ = &folded_;
    }
    for (int32_t index = 0; index < chain.chunk_count; ++index) {
      const ScanChunk& chunk = table_.chunks[chain.first_chunk + index];
      fetch_state(0);
      load(chunk);
      relate(chunk);
      for (int32_t i = chunk.solved_before; i < chunk.count; ++i) solve(chunk, i);
      const bool is_kept = chunk.state_store != kNoBlock || chunk.handoff != kNoBlock;
      if (is_kept || index + 1 < chain.chunk_count) fold();
      if (chunk.state_store != kNoBlock) *state_in(args_.states, chunk.state_store) = folded_;
      if (chunk.handoff != kNoBlock) *state_in(args_.handoffs, chunk.handoff) = folded_;
    }
  }

 private:
  static constexpr int32_t kProbes = spread_pitch(2 * kChunkRows);
  static constexpr int32_t kFetchedRows = 8;

  State* state_in(Blocks blocks, BlockId block) const { return blocks.at<State>(block) + head_; }
  void* solved_row(BlockId block) const { return args_.solved_rows.at<SolvedRow>(block) + head_; }

  // A stored row is laid out like a row of the conv's output without its q.
  const Bf16* keys_and_values(RowRef row) const {
    return row.is_in_step() ? args_.qkv[row.row()] + args_.shape.key_width()
                            : args_.scan_rows.at<Bf16>(row.block());
  }
  GdnGates& stored_gates(BlockId block) const {
    const int32_t width = args_.shape.key_width() + args_.shape.value_width();
    return reinterpret_cast<GdnGates*>(args_.scan_rows.at<Bf16>(block) + width)[head_];
  }

  GdnGates gates_of(RowRef row) const {
    if (!row.is_in_step()) return stored_gates(row.block());
    const float a = to_float(args_.a[row.row()][head_]) + args_.dt_bias[head_];
    const float softplus = a > 20 ? a : pinned::log1p(pinned::exp(a));
    return {-pinned::exp(args_.a_log[head_]) * softplus,
            1 / (1 + pinned::exp(-to_float(args_.b[row.row()][head_])))};
  }

  void fetch_state(int32_t first_row) const {
    fetch(&(*state_)[first_row * kGdnHead], kFetchedRows * sizeof(Head));
  }

  /// Stored rows lie anywhere, so they are all asked for before the first is read.
  void fetch_rows(const ScanChunk& chunk) const {
    for (int32_t i = 0; i < chunk.count; ++i) {
      if (i < chunk.solved_before) fetch(solved_row(chunk.solved[i]), sizeof(Head));
      if (chunk.rows[i].is_in_step()) continue;
      fetch(&stored_gates(chunk.rows[i].block()), sizeof(GdnGates));
      fetch(keys_and_values(chunk.rows[i]) + key_offset_, kGdnHead * sizeof(Bf16));
    }
  }

  void load(const ScanChunk& chunk) {
    fetch_rows(chunk);
    gamma_.fill(0);
    float sum = 0;
    for (int32_t i = 0; i < chunk.count; ++i) {
      const GdnGates gates = gates_of(chunk.rows[i]);
      const Bf16* inputs = keys_and_values(chunk.rows[i]);
      gamma_[i] = sum += gates.g;
      beta_[i] = gates.beta;
      widen(inputs + key_offset_, k_[i]);
      if (i < chunk.solved_before) std::memcpy(&u_[i], solved_row(chunk.solved[i]), sizeof(Head));
      if (i >= chunk.first_new) keep(table_.rows[chunk.rows[i].row()].open_store, inputs, gates);
    }
    from_start_ = gamma_;
    simd_.exponentiate(from_start_.data(), kChunkRows);
  }

  void keep(BlockId block, const Bf16* inputs, GdnGates gates) const {
    if (block == kNoBlock) return;
    Bf16* kept = args_.scan_rows.at<Bf16>(block);
    if (head_ % args_.shape.group() == 0) {
      std::copy_n(inputs + key_offset_, kGdnHead, kept + key_offset_);
    }
    std::copy_n(inputs + value_offset_, kGdnHead, kept + value_offset_);
    stored_gates(block) = gates;
  }

  /// Multiplies the state and the keys by the probes: the k and q of each unsolved row.
  void relate(const ScanChunk& chunk) {
    const int32_t count = 2 * (chunk.count - chunk.solved_before);
    const int32_t width = round_up(count, kLanes);
    pitch_ = spread_pitch(width);
    std::fill_n(probes_.begin(), kGdnHead * pitch_, 0.0F);
    for (int32_t i = chunk.solved_before; i < chunk.count; ++i) {
      float* probe = &probes_[2 * (i - chunk.solved_before)];
      for (int32_t d = 0; d < kGdnHead; ++d) probe[d * pitch_] = k_[i][d];
      if (i < chunk.first_new) continue;
      const Bf16* q = args_.qkv[chunk.rows[i].row()] + key_offset_;
      for (int32_t d = 0; d < kGdnHead; ++d) probe[d * pitch_ + 1] = to_float(q[d]);
    }
    // A decode step finds the state in main memory, so its rows are fetched a few ahead.
    for (int32_t row = 0; row < kGdnHead; row += kFetchedRows) {
      if (row + kFetchedRows < kGdnHead) fetch_state(row + kFetchedRows);
      simd_.multiply({kFetchedRows, width, kGdnHead, &(*state_)[row * kGdnHead], kGdnHead, 1,
                      probes_.data(), pitch_, &recalled_[row * pitch_], pitch_});
    }
    simd_.multiply({chunk.count, width, kGdnHead, k_[0].data(), kGdnHead, 1, probes_.data(), pitch_,
                    products_.data(), pitch_});
  }

  /// exp(γ_i − γ_j) for each j up to i.
  std::array<float, kChunkRows> decays_to(int32_t i) const {
    std::array<float, kChunkRows> decays;
    for (int32_t j = 0; j < kChunkRows; ++j) decays[j] = gamma_[i] - gamma_[j];
    simd_.exponentiate(decays.data(), kChunkRows);
    return decays;
  }

  void solve(const ScanChunk& chunk, int32_t i) {
    const int32_t probe = 2 * (i - chunk.solved_before);
    const std::array decays = decays_to(i);
    std::array<float, kChunkRows> factors;
    const auto add_earlier = [&](Head& sum, int32_t rows) {
      simd_.multiply(
          {1, kGdnHead, rows, factors.data(), 0, 1, u_[0].data(), kGdnHead, sum.data(), 0, true});
    };

    Head& u = u_[i];
    widen(keys_and_values(chunk.rows[i]) + value_offset_, u);
    for (int32_t d = 0; d < kGdnHead; ++d) {
      u[d] = beta_[i] * (u[d] - from_start_[i] * recalled_[d * pitch_ + probe]);
    }
    for (int32_t j = 0; j < i; ++j)
      factors[j] = -beta_[i] * decays[j] * products_[j * pitch_ + probe];
    add_earlier(u, i);
    if (chunk.solved[i] != kNoBlock) std::memcpy(solved_row(chunk.solved[i]), &u, sizeof(u));
    if (i < chunk.first_new) return;

    Head y;
    for (int32_t d = 0; d < kGdnHead; ++d)
      y[d] = from_start_[i] * recalled_[d * pitch_ + probe + 1];
    for (int32_t j = 0; j <= i; ++j) factors[j] = decays[j] * products_[j * pitch_ + probe + 1];
    add_earlier(y, i + 1);
    narrow(y, args_.y[chunk.rows[i].row()] + head_ * kGdnHead);
  }

  void fold() {
    const std::array decays = decays_to(kChunkRows - 1);
    for (int32_t j = 0; j < kChunkRows; ++j) {
      for (float& value : u_[j]) value *= decays[j];
    }
    for (size_t i = 0; i < folded_.size(); ++i) folded_[i] = (*state_)[i] * from_start_.back();
    state_ = &folded_;
    simd_.multiply({kGdnHead, kGdnHead, kChunkRows, u_[0].data(), 1, kGdnHead, k_[0].data(),
                    kGdnHead, folded_.data(), kGdnHead, true});
  }

  alignas(64) State folded_;
  std::array<Head, kChunkRows> k_;
  std::array<Head, kChunkRows> u_;
  // Each has two columns for each unsolved row.
  std::array<float, kGdnHead * kProbes> probes_;
  std::array<float, kGdnHead * kProbes> recalled_;
  std::array<float, kChunkRows * kProbes> products_;
  std::array<float, kChunkRows> gamma_;
  std::array<float, kChunkRows> beta_;
  std::array<float, kChunkRows> from_start_;

  const Simd& simd_;
  const GdnScanArgs& args_;
  const StepTable& table_;
  /// A decode step reads it where it is stored.
  const State* state_ = nullptr;
  int32_t head_;
  int32_t key_offset_;
  int32_t value_offset_;
  int32_t pitch_ = 0;
};

}  // namespace

void run(Cpu& cpu, const GdnScanArgs& args) {
  const StepTable& table = *args.step.table;
  const int32_t heads = args.shape.value_heads;
  // One task takes all the chains that may hand off, in their order.
  const int32_t ordered = table.chains.count > 0 ? 1 : 0;
  cpu.pool->run((ordered + table.row_chains.count) * heads, [&](int32_t task) {
    HeadScan head(cpu.simd, args, task % heads);
    if (task / heads >= ordered) return head.scan(table.row_chains[task / heads - ordered]);
    for (const ScanChain& chain : table.chains) head.scan(chain);
  });
}

}  // namespace reprise::cpu
