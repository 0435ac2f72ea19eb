#include <nlohmann/json.hpp>

#include "models/text/template/late_systems.h"
#include "tests/fuzz/target.h"

namespace reprise {
namespace {

void read(std::string_view source) {
  static const OrderedJson kChat = parse_ordered_json(R"({
    "messages": [{"role": "user", "content": " é?"},
      {"role": "assistant", "content": "", "reasoning_content": "So",
       "tool_calls": [{"function": {"name": "f", "arguments": {"a": [1, 2.5, null], "b": true}}}]},
      {"role": "tool", "content": "1"}, {"role": "system", "content": "Late"}],
    "tools": [{"type": "function", "function": {"name": "f"}}]})",
                                                      "");
  LateSystems(ChatTemplate::from_source(source, "fuzz"))
      .render(kChat["messages"], {.tools = &kChat["tools"], .now = 0});
}

}  // namespace
}  // namespace reprise

REPRISE_FUZZ_TARGET(reprise::read)
