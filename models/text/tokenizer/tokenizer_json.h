#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/support/json.h"

namespace reprise::tokenization {

inline constexpr int32_t kIdLimit = 1 << 22;

/// model.vocab and model.merges of a `tokenizer.json`.
struct ModelTables {
  std::vector<std::pair<std::string, int32_t>> vocab;
  std::vector<std::pair<std::string, std::string>> merges;
};

/// Parses a `tokenizer.json`. Its two large tables go into `tables`, and are empty in the result:
/// as JSON values they would cost a million allocations.
Json parse_tokenizer_json(std::string_view json, std::string_view origin, ModelTables& tables);

}  // namespace reprise::tokenization
