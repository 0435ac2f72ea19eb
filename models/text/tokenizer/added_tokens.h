#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "models/text/tokenizer/hash_index.h"
#include "models/text/tokenizer/tokenizer.h"

namespace reprise::tokenization {

struct AddedToken {
  int32_t id = kNone;
  bool special = false;
  /// It is not found next to a letter, a digit or an underscore.
  bool single_word = false;
  /// It takes the white space to its left, or right, with it.
  bool lstrip = false;
  bool rstrip = false;
  bool is_tag = false;
};

inline bool is_tag(std::string_view content) {
  return content.size() > 2 && content.starts_with('<') && content.ends_with('>');
}

/// Where control tokens are ordinary text.
struct PlainText {
  /// Sorted, and none is empty.
  std::span<const EncodeOptions::Range> ranges;
  /// Tags are too, besides special tokens.
  bool has_tags = false;
};

/// Finds whole tokens, such as "<|im_end|>", before the text around them is cut into words.
class AddedTokens {
 public:
  using Range = EncodeOptions::Range;
  /// A stretch of the input: an added token, or text if the id is kNone.
  struct Piece {
    Range range;
    int32_t id = kNone;
  };

  /// `content` is not empty.
  void add(std::string_view content, const AddedToken& token);

  /// Cuts at the leftmost, longest matches. No control token is found that overlaps `plain`.
  std::vector<Piece> split(std::string_view valid, PlainText plain) const;

  /// The last piece of `valid` that starts before anything that more text could make a token. If it
  /// is text, it is cut off there. It is empty if some token looks at its neighbours.
  Piece last_certain_piece(std::string_view valid, PlainText plain) const;

 private:
  struct Match {
    const AddedToken* token = nullptr;
    size_t length = 0;
  };

  bool could_grow(std::string_view start) const;
  Match longest_match(std::string_view input, size_t longest_control, bool has_plain_tags) const;

  // A trie. Node 0 is the root; a node at which no token ends has the id kNone.
  std::vector<AddedToken> nodes_{1};
  std::unordered_map<uint64_t, uint32_t> edges_;
  std::array<bool, 256> is_first_byte_{};
  /// The nodes that have edges.
  std::unordered_set<uint32_t> inner_nodes_;
  size_t longest_ = 0;
  bool looks_at_neighbours_ = false;
};

}  // namespace reprise::tokenization
