// Lets the Python tests call the tokenizer: tokenizer_driver FILE MODE.
// `encode`, `encode-special` and `encode-plain` read a line of hexadecimal bytes and write a line
// of ids; `decode` and `decode-skip` do the reverse.

#include <charconv>
#include <exception>
#include <iostream>
#include <iterator>
#include <sstream>

#include "models/text/tokenizer/tokenizer.h"

namespace reprise {
namespace {

// Takes the text one character at a time, and keeps only what has not settled.
std::vector<int32_t> encode_by_settling(const Tokenizer& tokenizer, const std::string& input) {
  std::vector<int32_t> ids;
  size_t start = 0;
  for (size_t end = 0; end < input.size(); ++end) {
    if ((input[end] & 0xC0) == 0x80) continue;
    const SettledText settled = tokenizer.settle(input.substr(start, end - start));
    ids.insert(ids.end(), settled.ids.begin(), settled.ids.end());
    start += settled.bytes;
  }
  for (const int32_t id : tokenizer.encode(input.substr(start))) ids.push_back(id);
  return ids;
}

void encode_line(const Tokenizer& tokenizer, std::string_view mode, const std::string& line) {
  std::string input;
  for (size_t i = 0; i + 2 <= line.size(); i += 2) {
    uint8_t byte = 0;
    std::from_chars(line.data() + i, line.data() + i + 2, byte, 16);
    input += static_cast<char>(byte);
  }
  EncodeOptions options{.add_special_tokens = mode == "encode-special"};
  if (mode == "encode-plain") options.plain_text = {{0, input.size()}};
  const std::vector<int32_t> ids = mode == "encode-settled" ? encode_by_settling(tokenizer, input)
                                                            : tokenizer.encode(input, options);
  for (const int32_t id : ids) std::cout << id << ' ';
}

void decode_line(const Tokenizer& tokenizer, std::string_view mode, const std::string& line) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::istringstream words(line);
  const std::vector<int32_t> ids(std::istream_iterator<int32_t>(words), {});
  const auto special = mode == "decode-skip" ? SpecialTokens::kSkip : SpecialTokens::kKeep;
  for (const uint8_t byte : tokenizer.decode(ids, special)) {
    std::cout << kDigits[byte >> 4] << kDigits[byte & 15];
  }
}

}  // namespace
}  // namespace reprise

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  std::ios::sync_with_stdio(false);
  const auto tokenizer = reprise::Tokenizer::load(argv[1]);
  const std::string_view mode = argv[2];
  const auto convert = mode.starts_with("encode") ? reprise::encode_line : reprise::decode_line;
  for (std::string line; std::getline(std::cin, line); std::cout << '\n') {
    convert(tokenizer, mode, line);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
