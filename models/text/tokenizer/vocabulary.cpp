#include "models/text/tokenizer/vocabulary.h"

#include <array>
#include <functional>
#include <utility>

#include "kernels/support/format.h"
#include "models/text/tokenizer/utf8.h"

namespace reprise::tokenization {
namespace {

// GPT-2's alphabet: a visible Latin-1 character stands for its own byte, and the other 68 bytes
// take the characters from U+0100 on, in order.
struct Alphabet {
  std::array<char32_t, 256> letter_of{};
  std::array<int16_t, 256 + 68> byte_of{};

  constexpr Alphabet() {
    byte_of.fill(kNone);
    char32_t spare = 256;
    for (int16_t byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      letter_of[byte] = visible ? byte : spare++;
      byte_of[letter_of[byte]] = byte;
    }
  }
};
constexpr Alphabet kAlphabet;

// A spelling with a character outside the alphabet stands for itself.
std::string bytes_of(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    const Character letter = first_character(rest);
    if (letter.code >= kAlphabet.byte_of.size() || kAlphabet.byte_of[letter.code] == kNone) {
      return std::string(spelling);
    }
    bytes += static_cast<char>(kAlphabet.byte_of[letter.code]);
    rest.remove_prefix(letter.length);
  }
  return bytes;
}

uint64_t hash_of(std::string_view spelling) { return std::hash<std::string_view>()(spelling); }

}  // namespace

std::string spell(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes)
    append_utf8(spelling, kAlphabet.letter_of[static_cast<uint8_t>(byte)]);
  return spelling;
}

Vocabulary::Vocabulary(size_t capacity) : index_(capacity) {
  constexpr size_t kRoomForAddedTokens = 1024;
  tokens_.reserve(capacity + kRoomForAddedTokens);
}

void Vocabulary::add_spelled(int32_t id, std::string_view spelling) {
  if (find(spelling) != kNone) fail("model.vocab lists {} twice", quoted_excerpt(spelling));
  add(id, spelling, bytes_of(spelling));
  index_.put(
      hash_of(spelling), [&](int32_t other) { return tokens_[other].spelling == spelling; }, id);
}

void Vocabulary::add_literal(int32_t id, std::string_view content) {
  add(id, content, std::string(content));
}

void Vocabulary::add(int32_t id, std::string_view spelling, std::string bytes) {
  if (id >= size()) tokens_.resize(id + 1);
  if (tokens_[id].exists) {
    fail("the tokens {} and {} both have id {}", quoted_excerpt(tokens_[id].spelling),
         quoted_excerpt(spelling), id);
  }
  tokens_[id] = {std::string(spelling), std::move(bytes), true};
}

int32_t Vocabulary::find(std::string_view spelling) const {
  return index_.find(hash_of(spelling),
                     [&](int32_t id) { return tokens_[id].spelling == spelling; });
}

std::string_view Vocabulary::bytes(int32_t id) const {
  return id >= 0 && id < size() ? tokens_[id].bytes : std::string_view();
}

}  // namespace reprise::tokenization
