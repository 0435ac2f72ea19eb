#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/tokenizer/added_tokens.h"
#include "models/text/tokenizer/bpe.h"
#include "models/text/tokenizer/pre_tokenizer.h"
#include "models/text/tokenizer/vocabulary.h"

namespace reprise::tokenization {

inline constexpr size_t kMaxAddedTokenBytes = 1024;

/// What a `tokenizer.json` says, in the order in which a text meets it.
struct TokenizerFile {
  /// Found in the input as it is.
  AddedTokens raw_tokens;
  bool nfc = false;
  /// Found after normalization.
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;

  Vocabulary vocabulary;
  /// A word that is a token as a whole is not built from its bytes.
  bool ignore_merges = false;
  /// kNone for a byte that the vocabulary lacks. It becomes `unknown_id`, or is dropped if that is
  /// kNone too; `fuse_unknown` makes one token of a run of them.
  std::array<int32_t, 256> byte_ids{};
  int32_t unknown_id = kNone;
  bool fuse_unknown = false;
  Merges merges;

  /// What `add_special_tokens` puts around the text.
  std::vector<int32_t> leading_ids;
  std::vector<int32_t> trailing_ids;

  std::map<std::string, int32_t, std::less<>> added_ids;
  std::set<int32_t> special_ids;
};

/// Sets `byte_ids` from the vocabulary.
void find_byte_ids(TokenizerFile& file);

/// Refuses by name whatever would change the ids and is not implemented.
TokenizerFile parse_tokenizer_file(std::string_view json, std::string_view origin);

}  // namespace reprise::tokenization
