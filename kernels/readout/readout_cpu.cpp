#include <array>
#include <numeric>
#include <span>

#include "kernels/device/cpu/cpu.h"
#include "kernels/readout/readout.h"
#include "kernels/readout/sampling_math.h"
#include "kernels/support/pinned_math.h"

namespace reprise::cpu {
namespace {

using Logits = std::span<const float>;

/// log Σ exp(logit − top)
float log_sum_of(const Simd& simd, Logits logits, float top) {
  std::array<float, 256> powers;
  std::array<float, 256> sums{};
  for (size_t first = 0; first < logits.size(); first += powers.size()) {
    const size_t count = std::min(powers.size(), logits.size() - first);
    powers.fill(-INFINITY);
    for (size_t i = 0; i < count; ++i) powers[i] = logits[first + i] - top;
    simd.exponentiate(powers.data(), powers.size());
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += powers[i];
  }
  return static_cast<float>(pinned::log(std::accumulate(sums.begin(), sums.end(), 0.0)));
}

TokenId best_of(Logits logits) {
  return static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin());
}

/// The smallest value that top-k and top-p keep.
template <typename Scaled>
float floor_of(Logits values, const Sampling& sampling, const Scaled& scaled) {
  const bool cuts_count = sampling.top_k > 0 && sampling.top_k < std::ssize(values);
  if (!cuts_count && sampling.top_p == 1) return -INFINITY;
  std::vector<float> kept(values.begin(), values.end());
  float floor = -INFINITY;
  if (cuts_count) {
    std::ranges::nth_element(kept, kept.begin() + sampling.top_k - 1, std::greater<>());
    floor = kept[sampling.top_k - 1];
    std::erase_if(kept, [&](float value) { return value < floor; });
  }
  if (sampling.top_p == 1) return floor;

  uint64_t total = 0;
  for (const float value : kept) total += token_mass(scaled(value));
  const uint64_t wanted = nucleus_mass(total, sampling.top_p);
  std::ranges::make_heap(kept);
  for (uint64_t mass = 0; mass < wanted; kept.pop_back()) {
    floor = kept.front();
    mass += token_mass(scaled(floor));
    std::ranges::pop_heap(kept);
  }
  return floor;
}

/// `winner` has the first of the largest values.
TokenId draw(Logits values, TokenId winner, const Sampling& sampling, int32_t position) {
  if (sampling.temperature == 0) return winner;
  const auto scaled = [&, top = values[winner]](float value) {
    return (value - top) / sampling.temperature;
  };
  const float floor = floor_of(values, sampling, scaled);
  const uint64_t stream = noise_stream(sampling, position);
  float best = -INFINITY;
  for (TokenId token = 0; token < std::ssize(values); ++token) {
    if (values[token] < floor || !passes_min_p(scaled(values[token]), sampling.min_p)) continue;
    const float score = scaled(values[token]) + gumbel_noise(stream, token);
    if (score <= best) continue;
    best = score;
    winner = token;
  }
  return winner;
}

TokenId draw_adjusted(Logits logits, TokenId best, const StepTable& table, const StepOutput& output,
                      const uint32_t* mask) {
  const int32_t position = table.rows[output.row].position;
  if (output.seen_count == 0 && mask == nullptr)
    return draw(logits, best, output.sampling, position);
  std::vector<float> values(logits.begin(), logits.end());
  for (const SeenToken& seen : std::span(&table.seen[output.first_seen], output.seen_count)) {
    values[seen.token] = penalised(logits[seen.token], output.sampling, seen);
  }
  for (TokenId token = 0; mask != nullptr && token < std::ssize(values); ++token) {
    if (!has_bit(mask, token)) values[token] = -INFINITY;
  }
  return draw(values, best_of(values), output.sampling, position);
}

/// Fills in the tokens of `top`.
void find_top(Logits logits, std::span<TokenLogprob> top) {
  size_t filled = 0;
  for (TokenId token = 0; !top.empty() && token < std::ssize(logits); ++token) {
    if (filled == top.size() && logits[token] <= logits[top.back().token]) continue;
    filled = std::min(filled + 1, top.size());
    size_t place = filled - 1;
    for (; place > 0 && logits[token] > logits[top[place - 1].token]; --place) {
      top[place] = top[place - 1];
    }
    top[place].token = token;
  }
}

/// What does not depend on the order of a row's tokens, so that threads can share one row.
struct Summary {
  uint64_t hash = 0;
  bool is_finite = true;
  TokenId best = 0;
};

constexpr int32_t kPieceTokens = 8192;

Summary summary_of(Logits logits, TokenId first) {
  const Logits piece = logits.subspan(first, std::min<size_t>(kPieceTokens, logits.size() - first));
  Summary summary{
      .is_finite = std::ranges::all_of(piece, [](float logit) { return std::isfinite(logit); }),
      .best = first + best_of(piece)};
  for (TokenId i = 0; i < std::ssize(piece); ++i) summary.hash += logit_hash(first + i, piece[i]);
  return summary;
}

Summary merged(Logits logits, std::span<const Summary> pieces) {
  Summary all;
  for (const Summary& piece : pieces) {
    all.hash += piece.hash;
    all.is_finite = all.is_finite && piece.is_finite;
    if (logits[piece.best] > logits[all.best]) all.best = piece.best;
  }
  return all;
}

void read_row(const Simd& simd, const ReadoutArgs& args, int32_t row,
              std::span<const Summary> pieces) {
  const StepTable& table = *args.step.table;
  const StepOutput& output = table.outputs[table.slice_first + row];
  OutputResult& result = args.results[table.slice_first + row];
  const Logits logits(args.logits[row], args.logits.width);
  const Summary summary = merged(logits, pieces);
  result.hash = summary.hash;
  if (!summary.is_finite) {
    result.sampled = {kNoToken, NAN};
    std::fill_n(args.target_logprobs + output.first_target, output.target_count, NAN);
    return;
  }

  const float top = logits[summary.best];
  const float log_sum = log_sum_of(simd, logits, top);
  const auto logprob = [&](TokenId token) { return logits[token] - top - log_sum; };
  for (int32_t i = output.first_target; i < output.first_target + output.target_count; ++i) {
    args.target_logprobs[i] = logprob(table.targets[i]);
  }
  const std::span likeliest(result.top, std::min(output.top_logprobs, args.logits.width));
  find_top(logits, likeliest);
  for (TokenLogprob& entry : likeliest) entry.logprob = logprob(entry.token);
  const TokenId token = draw_adjusted(logits, summary.best, table, output, args.mask_of(row));
  result.sampled = {token, logprob(token)};
}

}  // namespace

void run(Cpu& cpu, const ReadoutArgs& args) {
  const int32_t rows = args.step.table->slice_count;
  const size_t each = divide_up(args.logits.width, kPieceTokens);
  std::vector<Summary> pieces(rows * each);
  cpu.pool->run(static_cast<int32_t>(pieces.size()), [&](size_t task) {
    pieces[task] =
        summary_of(Logits(args.logits[static_cast<int32_t>(task / each)], args.logits.width),
                   static_cast<TokenId>(task % each * kPieceTokens));
  });
  cpu.pool->run(rows, [&](int32_t row) {
    read_row(cpu.simd, args, row, std::span(pieces).subspan(row * each, each));
  });
}

void run(Cpu&, const NextSliceArgs& args) { advance_slice(*args.table, args.slice); }

}  // namespace reprise::cpu
