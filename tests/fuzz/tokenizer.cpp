#include "models/text/tokenizer/tokenizer.h"

#include "tests/fuzz/target.h"

namespace reprise {
namespace {

void read(std::string_view file) {
  constexpr std::string_view kText = "ab  ab<a> e\u0301 12<c>aaa\n";
  const Tokenizer tokenizer = Tokenizer::parse(file, "fuzz").with_plain_tags();
  tokenizer.decode(tokenizer.encode(kText, {.add_special_tokens = true, .plain_text = {{8, 18}}}));
  tokenizer.settle(kText);
}

}  // namespace
}  // namespace reprise

REPRISE_FUZZ_TARGET(reprise::read)
