#pragma once

#include <filesystem>

#include "tools/line_reader.h"
#include "tools/simulate/traffic.h"

namespace reprise::simulate {

inline constexpr int32_t kMaxRequests = 50'000'000;

struct ReadingOptions {
  /// For requests that are text.
  std::filesystem::path checkpoint;
  std::filesystem::path chat_template;
  int32_t vocabulary = 0;
  int32_t context = 0;
  /// The tokens that one of a line's `hash_ids` stands for.
  int32_t block_tokens = 0;
  bool joins_turns = false;
};

/// Each line is a request of `run`, a line of a recorded trace, or one in Mooncake's form. A bad
/// line is reported and left out. Refuses input without a good line among its first hundred.
Traffic read_traffic(LineReader& lines, const ReadingOptions& options);

}  // namespace reprise::simulate
