#pragma once

// Requests as a tree of shared prefixes, without their tokens. Each position of a sequence belongs
// to its **owner**, the first request of the file that had the same tokens up to there.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace reprise::simulate {

/// Counts the file's good lines.
using RequestIndex = int32_t;
inline constexpr RequestIndex kNoRequest = -1;

struct Arrival {
  /// The last token of an answer is drawn, and never read.
  int32_t read_tokens() const { return prompt_tokens + std::max(output_tokens - 1, 0); }

  int64_t line = 0;
  /// The line's own name for itself, if any.
  std::string id;
  std::optional<double> time_ms;
  int32_t prompt_tokens = 0;
  int32_t output_tokens = 0;
  /// The answer ended before its limit.
  bool has_stopped = true;
  /// Equal for requests that may share.
  int32_t salt = 0;
  /// It owns the positions from `fork` on, and `parent` owns the one before.
  RequestIndex parent = kNoRequest;
  int32_t fork = 0;
  /// See GenerationRequest.
  std::vector<int32_t> boundaries;
  std::optional<int32_t> prompt_logprobs;
  /// Where the user's messages start.
  std::vector<int32_t> user_starts;
  /// The hit that a server got for it.
  std::optional<int32_t> recorded_hit;
};

/// Positions [start, end) of a sequence, which have one owner.
struct Segment {
  RequestIndex owner;
  int32_t start;
  int32_t end;
};

/// From position 0 on. None is empty.
using Path = std::vector<Segment>;

struct BadLine {
  int64_t line;
  std::string cause;
};

struct Traffic {
  /// Of the first `length` tokens of a request's prompt and answer.
  Path path_of(RequestIndex index, int32_t length) const;
  /// How many first tokens the prompts and answers of two requests have in common.
  int32_t shared_tokens(RequestIndex a, RequestIndex b) const;

  /// In the file's order.
  std::vector<Arrival> requests;
  /// By time if every request has one, and else the file's.
  std::vector<RequestIndex> order;
  bool is_timed = false;
  /// Some lines have Mooncake's form.
  bool has_blocks = false;
  std::vector<BadLine> bad_lines;
};

/// The owner of the last of a path's first `length` tokens, which are at least one.
RequestIndex owner_at(const Path& path, int32_t length);

}  // namespace reprise::simulate
