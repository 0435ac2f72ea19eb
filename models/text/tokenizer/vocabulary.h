#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/tokenizer/hash_index.h"

namespace reprise::tokenization {

/// How a file spells `bytes`: with one printable character for each, so that " a" is "Ġa".
std::string spell(std::string_view bytes);

/// Every token, by id and by spelling.
class Vocabulary {
 public:
  /// Takes at most `capacity` tokens of the model.
  explicit Vocabulary(size_t capacity = 0);

  /// Adds a token of the model. Refuses an id or a spelling that is taken.
  void add_spelled(int32_t id, std::string_view spelling);
  /// Adds a token that stands for its own text, and that `find` does not know.
  void add_literal(int32_t id, std::string_view content);

  /// The model's token with this spelling, or kNone.
  int32_t find(std::string_view spelling) const;
  std::string_view bytes(int32_t id) const;
  int32_t size() const { return static_cast<int32_t>(tokens_.size()); }

 private:
  struct Token {
    std::string spelling;
    std::string bytes;
    bool exists = false;
  };

  void add(int32_t id, std::string_view spelling, std::string bytes);

  std::vector<Token> tokens_;
  HashIndex index_;
};

}  // namespace reprise::tokenization
