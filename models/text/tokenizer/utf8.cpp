#include "models/text/tokenizer/utf8.h"

#include <array>
#include <cstdint>

#include <utf8proc.h>

#include "kernels/support/format.h"

namespace reprise::tokenization {

// utf8proc's decoder does not tell an unfinished character from an invalid one, or its length.
Character first_character(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {0, 1, Character::Form::kInvalid};
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's bounds exclude overlong forms, surrogates and codes past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7F >> length);
  for (size_t i = 1; i < length; ++i) {
    if (i == bytes.size()) return {0, i, Character::Form::kUnfinished};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (byte < low || byte > high) return {0, i, Character::Form::kInvalid};
    code = code << 6 | (byte & 0x3F);
    low = 0x80;
    high = 0xBF;
  }
  return {code, length};
}

Character last_character(std::string_view valid) {
  size_t start = valid.size() - 1;
  while ((valid[start] & 0xC0) == 0x80) --start;
  return first_character(valid.substr(start));
}

void append_utf8(std::string& output, char32_t code) {
  std::array<uint8_t, 4> bytes{};
  output.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
}

void require_utf8(std::string_view bytes, std::string_view what) {
  for (size_t offset = 0; offset < bytes.size();) {
    const Character character = first_character(bytes.substr(offset));
    if (character.form != Character::Form::kWhole) {
      fail("{} is not valid UTF-8: byte 0x{:02X} at offset {} starts no whole character", what,
           static_cast<uint8_t>(bytes[offset]), grouped(offset));
    }
    offset += character.length;
  }
}

std::string take_characters(std::string& bytes) {
  std::string output;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const Character character = first_character(rest);
    if (character.form == Character::Form::kUnfinished) break;
    output += character.form == Character::Form::kWhole ? rest.substr(0, character.length)
                                                        : kReplacementCharacter;
    rest.remove_prefix(character.length);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return output;
}

std::string quoted_excerpt(std::string_view valid) {
  constexpr size_t kMaxBytes = 60;
  std::string shown;
  while (!valid.empty() && shown.size() < kMaxBytes) {
    const Character character = first_character(valid);
    if (character.code < 0x20) {
      shown += text("\\x{:02X}", static_cast<uint8_t>(valid[0]));
    } else {
      shown += valid.substr(0, character.length);
    }
    valid.remove_prefix(character.length);
  }
  return text("\"{}{}\"", shown, valid.empty() ? "" : "...");
}

}  // namespace reprise::tokenization
