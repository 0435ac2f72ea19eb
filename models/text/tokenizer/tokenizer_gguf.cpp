#include "models/text/tokenizer/tokenizer_gguf.h"

#include <algorithm>

#include "kernels/support/format.h"
#include "models/text/tokenizer/utf8.h"

namespace reprise::tokenization {
namespace {

enum TokenType : int64_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused };

constexpr std::string_view kTokens = "tokenizer.ggml.tokens";
constexpr std::string_view kTypes = "tokenizer.ggml.token_type";
constexpr std::string_view kMergesKey = "tokenizer.ggml.merges";

/// The split patterns of Llama 3 and the Qwens differ only in these two.
Pattern words_of(std::string_view letters, std::string_view number) {
  return Pattern(text(R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?[{0}]+|{1}| ?)"
                      R"([^\s{0}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
                      letters, number));
}

/// Returns whether such a tokenizer starts a text with a token, unless the file says otherwise.
bool read_stages(const JsonFields& fields, TokenizerFile& file) {
  if (fields.string("tokenizer.ggml.model") != "gpt2")
    fields.refuse("tokenizer.ggml.model", "only gpt2, which is byte-level BPE, is supported");
  const std::string name = fields.string("tokenizer.ggml.pre");
  const bool is_llama = name == "llama-bpe" || name == "llama3" || name == "llama-v3";
  const bool splits_digits = name == "smollm" || name == "refact" || name == "starcoder";
  const bool is_plain = name == "gpt-2" || splits_digits;
  PreTokenizer& steps = file.pre_tokenizer;
  if (is_llama) {
    steps.add_split(words_of(R"(\p{L})", R"(\p{N}{1,3})"), PreTokenizer::Keep::kAll);
    file.ignore_merges = true;
  } else if (name == "qwen2" || name == "deepseek-r1-qwen" || name == "qwen35") {
    steps.add_split(words_of(name == "qwen35" ? R"(\p{L}\p{M})" : R"(\p{L})", R"(\p{N})"),
                    PreTokenizer::Keep::kAll);
    file.nfc = true;
  } else if (!is_plain) {
    fields.refuse(
        "tokenizer.ggml.pre",
        "the supported ones are deepseek-r1-qwen, gpt-2, llama-bpe, qwen2, qwen35, refact, "
        "smollm and starcoder");
  }
  if (splits_digits) steps.add_digits(/*individual_digits=*/true);
  // The converter copies add_space_prefix from a setting that byte-level tokenizers do not act on.
  steps.add_byte_level(/*add_prefix_space=*/false, /*use_regex=*/is_plain);
  return is_llama;
}

void add_token(std::string_view content, int32_t id, bool is_special, TokenizerFile& file) {
  if (content.size() > kMaxAddedTokenBytes)
    fail("it has {} bytes; the limit is {}", grouped(content.size()), grouped(kMaxAddedTokenBytes));
  if (!file.added_ids.emplace(content, id).second)
    fail("{} is listed twice", quoted_excerpt(content));
  if (is_special) file.special_ids.insert(id);
  file.raw_tokens.add(content, {.id = id, .special = is_special});
}

void read_tokens(const Gguf& gguf, TokenizerFile& file) {
  const std::vector<std::string_view> tokens = gguf.strings(kTokens);
  if (tokens.empty()) gguf.fields().refuse(kTokens, "a tokenizer needs tokens");
  std::vector<int64_t> types = gguf.integers(kTypes);
  if (types.empty()) types.assign(tokens.size(), kNormal);
  if (types.size() != tokens.size())
    gguf.fields().refuse(kTypes, text("there are {} tokens", grouped(tokens.size())));
  // Added tokens before the last ordinary one were part of the vocabulary, and may be merged into.
  const auto ordinary = types.rend() - std::find(types.rbegin(), types.rend(), kNormal);
  file.vocabulary = Vocabulary(tokens.size());
  for (int32_t id = 0; id < std::ssize(tokens); ++id) {
    if (types[id] == kUnused) continue;
    try {
      if (types[id] < kNormal || types[id] > kUnused)
        fail("the type {} is not supported", types[id]);
      if (tokens[id].empty()) fail("it is empty");
      require_utf8(tokens[id], "it");
      if (id >= ordinary) {
        file.vocabulary.add_literal(id, tokens[id]);
      } else if (file.vocabulary.find(tokens[id]) == kNone) {
        file.vocabulary.add_spelled(id, tokens[id]);
      } else {
        fail("{} is listed twice", quoted_excerpt(tokens[id]));
      }
      if (types[id] != kNormal) add_token(tokens[id], id, types[id] != kUserDefined, file);
    } catch (const Error& error) {
      fail("{}: {}[{}]: {}", gguf.origin(), kTokens, id, error.what());
    }
  }
  find_byte_ids(file);
}

Merges read_merges(const Gguf& gguf, const Vocabulary& vocabulary) {
  std::vector<Merges::Rule> rules;
  for (const std::string_view merge : gguf.strings(kMergesKey)) {
    const size_t space = merge.find(' ');
    const std::string_view left = merge.substr(0, space);
    const std::string_view right = space == std::string_view::npos ? "" : merge.substr(space + 1);
    const std::array ids = {vocabulary.find(left), vocabulary.find(right),
                            vocabulary.find(std::string(left).append(right))};
    if (std::ranges::count(ids, kNone) > 0) {
      fail("{}: {}[{}] is \"{}\"; it must be two tokens that together make a third", gguf.origin(),
           kMergesKey, rules.size(), printable(merge));
    }
    rules.push_back({ids[0], ids[1], ids[2]});
  }
  return Merges(std::move(rules));
}

}  // namespace

TokenizerFile read_gguf_tokenizer(const Gguf& gguf) {
  const JsonFields fields = gguf.fields();
  TokenizerFile file;
  const bool usually_starts = read_stages(fields, file);
  read_tokens(gguf, file);
  file.merges = read_merges(gguf, file.vocabulary);
  const auto id_of = [&](std::string_view key) {
    const auto id = static_cast<int32_t>(fields.integer(key, 0, INT32_MAX));
    if (file.vocabulary.bytes(id).empty()) fields.refuse(key, "it must be the id of a token");
    return id;
  };
  if (fields.flag("tokenizer.ggml.add_bos_token", usually_starts))
    file.leading_ids = {id_of("tokenizer.ggml.bos_token_id")};
  if (fields.flag("tokenizer.ggml.add_eos_token"))
    file.trailing_ids = {id_of("tokenizer.ggml.eos_token_id")};
  return file;
}

}  // namespace reprise::tokenization
