#include "models/text/tokenizer/added_tokens.h"

#include <algorithm>

#include "models/text/tokenizer/pattern.h"
#include "models/text/tokenizer/utf8.h"

namespace reprise::tokenization {
namespace {

uint64_t edge_key(uint64_t node, char byte) { return node << 8 | static_cast<uint8_t>(byte); }

const Pattern& space() {
  static const Pattern pattern(R"(\s)");
  return pattern;
}

// Unicode's word characters: the explicit ranges are the joiners and the enclosed letters.
const Pattern& word_character() {
  static const Pattern pattern(R"([\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200C}\x{200D}\x{24B6}-\x{24E9})"
                               R"(\x{1F130}-\x{1F149}\x{1F150}-\x{1F169}\x{1F170}-\x{1F189}])");
  return pattern;
}

// The length of the first, or last, character if it is of this kind; otherwise 0.
size_t leading(const Pattern& kind, std::string_view valid) {
  return valid.empty() ? 0 : kind.find(valid.substr(0, first_character(valid).length)).size();
}

size_t trailing(const Pattern& kind, std::string_view valid) {
  return valid.empty() ? 0
                       : leading(kind, valid.substr(valid.size() - last_character(valid).length));
}

bool stands_alone(std::string_view valid, AddedTokens::Range range) {
  return trailing(word_character(), valid.substr(0, range.begin)) == 0 &&
         leading(word_character(), valid.substr(range.end)) == 0;
}

size_t back_over_spaces(std::string_view valid, size_t offset, size_t floor) {
  if (offset <= floor) return floor;
  while (const size_t length = trailing(space(), valid.substr(floor, offset - floor))) {
    offset -= length;
  }
  return offset;
}

size_t past_spaces(std::string_view valid, size_t offset) {
  while (const size_t length = leading(space(), valid.substr(offset))) offset += length;
  return offset;
}

}  // namespace

void AddedTokens::add(std::string_view content, const AddedToken& token) {
  is_first_byte_[static_cast<uint8_t>(content[0])] = true;
  uint32_t node = 0;
  for (const char byte : content) {
    const auto [edge, is_new] = edges_.try_emplace(edge_key(node, byte), nodes_.size());
    if (is_new) nodes_.emplace_back();
    inner_nodes_.insert(node);
    node = edge->second;
  }
  nodes_[node] = token;
  nodes_[node].is_tag = is_tag(content);
  longest_ = std::max(longest_, content.size());
  looks_at_neighbours_ |= token.single_word || token.lstrip || token.rstrip;
}

bool AddedTokens::could_grow(std::string_view start) const {
  uint32_t node = 0;
  for (const char byte : start) {
    const auto edge = edges_.find(edge_key(node, byte));
    if (edge == edges_.end()) return false;
    node = edge->second;
  }
  return inner_nodes_.contains(node);
}

AddedTokens::Piece AddedTokens::last_certain_piece(std::string_view valid, PlainText plain) const {
  if (looks_at_neighbours_) return {};
  size_t certain = valid.size() - std::min(valid.size(), longest_);
  while (certain < valid.size() && !could_grow(valid.substr(certain))) ++certain;
  Piece last;
  for (const Piece& piece : split(valid, plain)) {
    if (piece.range.begin < certain) last = piece;
  }
  if (last.id == kNone) last.range.end = std::min(last.range.end, certain);
  return last;
}

AddedTokens::Match AddedTokens::longest_match(std::string_view input, size_t longest_control,
                                              bool has_plain_tags) const {
  Match match;
  uint32_t node = 0;
  for (size_t length = 1; length <= input.size(); ++length) {
    const auto edge = edges_.find(edge_key(node, input[length - 1]));
    if (edge == edges_.end()) break;
    node = edge->second;
    const AddedToken& token = nodes_[node];
    const bool is_control = token.special || (token.is_tag && has_plain_tags);
    if (token.id != kNone && (!is_control || length <= longest_control)) match = {&token, length};
  }
  return match;
}

std::vector<AddedTokens::Piece> AddedTokens::split(std::string_view valid, PlainText plain) const {
  std::span<const Range> plain_text = plain.ranges;
  std::vector<Piece> pieces;
  size_t done = 0;
  // Remembered, so that tokens made of white space do not each read the rest of a long run.
  size_t spaces_end = 0;
  for (size_t at = 0; at < valid.size();) {
    if (!is_first_byte_[static_cast<uint8_t>(valid[at])]) {
      ++at;
      continue;
    }
    while (!plain_text.empty() && plain_text[0].end <= at) plain_text = plain_text.subspan(1);
    const size_t next_plain = plain_text.empty() ? valid.size() : std::max(at, plain_text[0].begin);
    const auto [token, length] = longest_match(valid.substr(at), next_plain - at, plain.has_tags);
    Range range{at, at + length};
    at += std::max<size_t>(length, 1);
    if (token == nullptr || (token->single_word && !stands_alone(valid, range))) continue;
    if (token->lstrip) range.begin = back_over_spaces(valid, range.begin, done);
    if (token->rstrip) range.end = spaces_end = past_spaces(valid, std::max(range.end, spaces_end));
    if (done < range.begin) pieces.push_back({{done, range.begin}});
    if (range.begin < range.end) pieces.push_back({range, token->id});
    done = range.end;
  }
  if (done < valid.size()) pieces.push_back({{done, valid.size()}});
  return pieces;
}

}  // namespace reprise::tokenization
