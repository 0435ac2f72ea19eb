#include "models/builders/ngrams.h"

#include <algorithm>
#include <cstring>

#include <nlohmann/json.hpp>

#include "kernels/ngrams/ngrams.h"
#include "kernels/support/format.h"
#include "kernels/support/random.h"
#include "models/builders/decoder.h"
#include "runtime/program/limits.h"

namespace reprise {
namespace {

int64_t next_prime(int64_t from) {
  const auto is_prime = [](int64_t number) {
    for (int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
      if (number % divisor == 0) return false;
    }
    return number > 1;
  };
  while (!is_prime(from)) ++from;
  return from;
}

}  // namespace

Ngrams::Ngrams(const Config& config, Decoder& decoder, ModelBuilder& builder)
    : config_(config), decoder_(decoder), builder_(builder) {
  const JsonFields& sizes = config.text;
  FaultList& faults = config.faults;
  faults.note([&] {
    layers_ = read_layer_list(sizes, "ple_layer_ids");
    if (!layers_.empty() && (*layers_.begin() < 1 || *layers_.rbegin() > decoder.layers()))
      sizes.refuse("ple_layer_ids", text("layers count from 1 to {} there", decoder.layers()));
  });
  if (layers_.empty()) return;
  const auto count = [&](const char* name, int64_t least, int64_t most, int64_t usual) {
    return static_cast<int32_t>(sizes.integer(name, least, most, usual));
  };
  faults.note([&] {
    length_ = count("ngram_size", 2, kMaxNgram, 3);
    heads_each_ = count("heads_per_ngram", 1, kMaxNgramHeads / (length_ - 1), 8);
    taps_ = count("ple_conv_kernel_size", 2, kMaxWindow / length_ + 1, 4);
    const char* width = sizes.has("ple_embed_dim") ? "ple_embed_dim" : "hidden_size";
    width_ = read_width(sizes, width, program_limits::kExtent);
    if (width_ % heads() != 0)
      sizes.refuse(width, text("it must be a multiple of the {} n-gram heads", heads()));
  });
  faults.note([&] {
    // Of several, transformers takes the first.
    const std::vector<int32_t> ends = sizes.token_ids("eos_token_id");
    if (ends.empty()) sizes.refuse("eos_token_id", "n-grams need one, at which they start anew");
    end_token_ = ends.front();
  });
}

Ngrams::Hash Ngrams::derived_hash(int64_t ordinal) const {
  const JsonFields& sizes = config_.text;
  // These are the steps of SplitMix64, and of the seed from one layer to the next.
  constexpr uint64_t kGamma = 0x9E3779B97F4A7C15;
  constexpr uint64_t kLayerStep = 10007;
  const uint64_t seed = sizes.integer("seed", 0, INT64_MAX, 1234) + kLayerStep * ordinal;
  const uint64_t bound = INT64_MAX / sizes.integer("vocab_size", 1, INT32_MAX) / 2;
  Hash hash;
  for (int32_t i = 0; i < length_; ++i)
    hash.multipliers.push_back(
        static_cast<int64_t>(scramble(seed + (i + 2) * kGamma) % bound * 2 + 1));
  int64_t prime = sizes.integer("ngram_vocab_size_base", 1, INT32_MAX, 20'000'000) - 1;
  for (int64_t head = -ordinal * heads(), rows = 0; head < heads(); ++head) {
    prime = next_prime(prime + 1);
    if (head < 0) continue;
    hash.sizes.push_back(prime);
    hash.offsets.push_back(std::exchange(rows, rows + prime));
  }
  return hash;
}

Ngrams::Hash Ngrams::hash_of(const std::string& embedding, int64_t ordinal) const {
  Hash hash = derived_hash(ordinal);
  const auto read = [&](const char* name, Numbers& numbers, int64_t least, int64_t most) {
    // A GGUF file has them in its metadata.
    if (config_.text.has(name)) {
      if (config_.text.list(name).size() != numbers.size())
        config_.text.refuse(name, text("it must have {} numbers", numbers.size()));
      std::ranges::transform(config_.text.list(name), numbers.begin(), [](const OrderedJson& item) {
        return item.is_number_integer() ? item.get<int64_t>() : -1;
      });
    } else if (const StoredTensor* stored = builder_.stored(embedding + name)) {
      if (stored->type != "I64" || stored->bytes.size() != numbers.size() * sizeof(int64_t)) {
        fail("tensor {}{} is {} {}; the model needs I64 [{}]", embedding, name,
             printable(stored->type), shape_text(stored->shape), numbers.size());
      }
      if (builder_.has_values)
        std::memcpy(numbers.data(), stored->bytes.data(), stored->bytes.size());
    }
    for (const int64_t number : numbers) {
      if (number < least || number > most) {
        fail("{}{} holds {}; its numbers must be from {} to {}", embedding, name, grouped(number),
             least, grouped(most));
      }
    }
  };
  // Beyond this a product would overflow, and transformers would take another remainder.
  read("layer_multipliers", hash.multipliers, 0,
       INT64_MAX / config_.text.integer("vocab_size", 1, INT32_MAX));
  read("ngram_heads_vocab_sizes", hash.sizes, 1, INT32_MAX);
  read("ngram_heads_offsets", hash.offsets, 0, INT32_MAX);
  return hash;
}

mlir::Value Ngrams::table(const std::string& name, int64_t rows) const {
  const int64_t columns = width_ / heads();
  if (rows > INT32_MAX)
    fail("{} needs {} rows; the limit is {}", name, grouped(rows), grouped(INT32_MAX));
  const std::string whole = name + ".weight";
  std::vector<Value> shards;
  for (int64_t taken = 0; taken < rows;) {
    const bool is_whole =
        !builder_.has_checkpoint() || (shards.empty() && builder_.stored(whole) != nullptr);
    const std::string own = is_whole ? whole : text("{}.shard_{}.weight", name, shards.size());
    // The files pad the table, and cut it as they like.
    const StoredTensor* stored = builder_.stored(own);
    int64_t own_rows = stored != nullptr && !stored->shape.empty() ? stored->shape[0] : 0;
    if (own_rows == 0 || (is_whole && own_rows < rows)) own_rows = rows - taken;
    shards.push_back(
        builder_.scaled_tensor(own, name + ".weight_scale", {own_rows, columns}, {-1, 1}));
    taken += own_rows;
  }
  return builder_.table(shards);
}

void Ngrams::add(int32_t layer, const std::string& prefix, Value tokens, Streams& streams) const {
  const auto found = layers_.find(layer + 1);
  if (found == layers_.end()) return;
  const std::string start = prefix + "ple.";
  const Hash hash = hash_of(start + "ple_embedding.", std::distance(layers_.begin(), found));
  int64_t rows = 0;
  for (const auto [offset, size] : llvm::zip_equal(hash.offsets, hash.sizes))
    rows = std::max(rows, offset + size);
  Numbers words;
  for (const int64_t multiplier : hash.multipliers)
    words.insert(words.end(), {multiplier & UINT32_MAX, multiplier >> 32});

  const Value query = streams.normed(start + "norm_query");
  const auto all = mlir::cast<ir::RowsType>(query.getType());
  const Value last_tokens = builder_.state<ir::TokenHistoryType>(length_);
  auto embed = builder_.make<ir::NgramEmbedOp>(
      all.withWidth(width_), last_tokens.getType(), tokens,
      table(start + "ple_embedding.ngram_embedding", rows), last_tokens, end_token_,
      llvm::ArrayRef(words), llvm::ArrayRef(hash.sizes), llvm::ArrayRef(hash.offsets));
  builder_.keep(embed.getNewHistory());

  const Streams::Shape& shape = streams.shape();
  const Value key = streams.norm_of(
      start + "norm_key", decoder_.project(start + "key_proj", embed.getY(), shape.all()));
  const Value value = decoder_.project(start + "value_proj", embed.getY(), shape.width);
  const Value gated =
      builder_.make<ir::NgramGateOp>(all.with(ir::Encoding::kF32), key, query, value);
  const Value normed = streams.norm_of(start + "norm_conv", gated);
  const Value taps = builder_.vector(
      builder_.tensor(start + "conv1d.weight", {shape.all(), 1, taps_}, {-0.5F, 0.5F}));
  const Value last_rows = builder_.state<ir::NgramHistoryType>((taps_ - 1) * length_);
  auto conv = builder_.make<ir::NgramConvOp>(gated.getType(), last_rows.getType(), normed, taps,
                                             gated, streams.values(), last_rows);
  builder_.keep(conv.getNewHistory());
  streams.replace(conv.getY());
}

}  // namespace reprise
