#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace reprise {

/// The next piece of an answer. Its text is whole characters.
struct Delta {
  enum class Kind : uint8_t {
    kReasoning,
    kText,
    /// A tool call begins, and the text is the tool's name.
    kCall,
    /// More of the latest call's arguments, which are a JSON object once joined.
    kArguments,
  };

  Kind kind;
  std::string text;

  bool operator==(const Delta&) const = default;
};

using Deltas = std::vector<Delta>;

/// Leaves out an empty text, and joins it to a last delta of its kind.
inline void add_delta(Deltas& deltas, Delta::Kind kind, std::string text) {
  if (text.empty()) return;
  if (kind != Delta::Kind::kCall && !deltas.empty() && deltas.back().kind == kind) {
    deltas.back().text += text;
  } else {
    deltas.push_back({kind, std::move(text)});
  }
}

}  // namespace reprise
