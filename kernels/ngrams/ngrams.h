#pragma once

// Embeddings of the last few tokens together, and how they join the residual streams.

#include <cmath>

#include "kernels/embed/embed.h"
#include "kernels/ngrams/table_reader.h"

namespace reprise {

inline constexpr int32_t kMaxNgram = 8;
inline constexpr int32_t kMaxNgramHeads = 64;

/// The first heads hash a token with the one before it, the next with the two before it, and so on.
struct NgramHash {
  /// Tokens in the longest n-gram.
  int32_t length = 0;
  int32_t heads_each = 0;
  /// It stands for the tokens before a sequence's start, and for those before an earlier end token.
  TokenId end_token = 0;
  /// By distance from the token.
  uint64_t multipliers[kMaxNgram] = {};
  /// Each head has `sizes` rows of the table, from its offset on.
  uint32_t sizes[kMaxNgramHeads] = {};
  uint32_t offsets[kMaxNgramHeads] = {};

  REPRISE_ANYWHERE int32_t heads() const { return (length - 1) * heads_each; }
};

/// Each row of y is one row of the table for each head. The step's window covers an n-gram, and a
/// row with a `window_store` leaves its token there.
struct NgramEmbedArgs {
  Step step;
  NgramHash hash;
  TableReader* table = nullptr;
  Blocks kept_tokens;
  /// See EmbedArgs.
  const OutputResult* results = nullptr;
  Rows<Bf16> y;

  REPRISE_ANYWHERE TokenId token_of(int32_t row) const {
    return token_in(step.table->rows[row], results);
  }

  REPRISE_ANYWHERE int32_t table_row(int32_t row, int32_t head) const {
    const int32_t earlier = 1 + head / hash.heads_each;
    const RowRef* before = step.rows_before(row, earlier);
    uint64_t mixed = token_of(row) * hash.multipliers[0];
    bool has_ended = false;
    for (int32_t distance = 1; distance <= earlier; ++distance) {
      const RowRef from = before[earlier - distance];
      TokenId token = hash.end_token;
      if (!has_ended && !from.is_absent())
        token = from.is_in_step() ? token_of(from.row()) : *kept_tokens.at<TokenId>(from.block());
      has_ended = token == hash.end_token;
      mixed ^= token * hash.multipliers[distance];
    }
    return static_cast<int32_t>(hash.offsets[head] + mixed % hash.sizes[head]);
  }

  REPRISE_ANYWHERE void keep_token(int32_t row) const {
    if (const BlockId store = step.table->rows[row].window_store; store != kNoBlock)
      *kept_tokens.at<TokenId>(store) = token_of(row);
  }
};

/// For each stream, with s = key · query / sqrt(its width):
/// y = sigmoid(sign(s) · sqrt(max(|s|, 1e-6))) · value.
struct NgramGateArgs {
  RowCount rows;
  Rows<const Bf16> key;
  Rows<const Bf16> query;
  /// One stream wide.
  Rows<const Bf16> value;
  Rows<float> y;

  /// What the sigmoid takes, given key · query.
  REPRISE_ANYWHERE float gate_of(float product) const {
    const float score = product / sqrtf(static_cast<float>(value.width));
    const float root = sqrtf(fmaxf(fabsf(score), 1e-6F));
    return score == 0 ? 0 : copysignf(root, score);
  }
};

/// y = streams + (gated + silu(conv(x))). The conv is causal and depthwise, and its taps are
/// `dilation` positions apart. A row with a `window_store` copies its x there.
struct NgramConvArgs {
  Step step;
  int32_t taps = 0;
  int32_t dilation = 0;
  Rows<const Bf16> x;
  /// float[width][taps], the oldest tap first.
  const float* weight = nullptr;
  Rows<const float> gated;
  Rows<const float> streams;
  Blocks kept_rows;
  Rows<float> y;

  REPRISE_ANYWHERE int32_t window() const { return (taps - 1) * dilation; }
  /// Null before the sequence's start.
  REPRISE_ANYWHERE const Bf16* input_of(int32_t row, int32_t tap) const {
    if (tap == taps - 1) return x[row];
    return row_at(step.rows_before(row, window())[tap * dilation], x, kept_rows);
  }
};

REPRISE_KERNEL(NgramEmbedArgs, "ngram_embed");
REPRISE_KERNEL(NgramGateArgs, "ngram_gate");
REPRISE_KERNEL(NgramConvArgs, "ngram_conv");

}  // namespace reprise
