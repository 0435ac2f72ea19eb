#include "runtime/support/json.h"

#include <array>
#include <string>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/support/files.h"

namespace reprise {
namespace {

std::string prefix_of(std::string_view origin) {
  return origin.empty() ? "" : std::string(origin) + ": ";
}

// The parser is iterative, but copying, printing and comparing a value all recurse. And an ordered
// object is searched for each key that is added to it.
void check_limits(std::string_view contents, std::string_view origin, int64_t most_keys) {
  std::array<int64_t, kMaxJsonDepth + 1> keys{};
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < contents.size(); ++i) {
    const char c = contents[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      i += c == '\\';
    } else if (c == ']' || c == '}') {
      if (depth > 0) keys[depth--] = 0;
    } else if ((c == '[' || c == '{') && ++depth > kMaxJsonDepth) {
      fail("{}JSON is nested more than {} levels deep", prefix_of(origin), kMaxJsonDepth);
    } else if (c == ':' && ++keys[depth] > most_keys) {
      fail("{}a JSON object has more than {} keys", prefix_of(origin), grouped(most_keys));
    }
  }
}

// Drops the library's exception id, and its echo of the input, which may be huge or not UTF-8.
std::string_view cause_of(const nlohmann::json::exception& error) {
  std::string_view message = error.what();
  message.remove_prefix(message.find("] ") + 2);
  return message.substr(0, std::min<size_t>(message.find("; last read"), 200));
}

template <typename Value>
Value parse(std::string_view contents, std::string_view origin) {
  check_limits(contents, origin, std::is_same_v<Value, Json> ? INT64_MAX : kMaxOrderedJsonKeys);
  try {
    return Value::parse(contents);
  } catch (const nlohmann::json::exception& error) {
    fail("{}not valid JSON: {}", prefix_of(origin), cause_of(error));
  }
}

}  // namespace

Json parse_json(std::string_view contents, std::string_view origin) {
  return parse<Json>(contents, origin);
}

OrderedJson parse_ordered_json(std::string_view contents, std::string_view origin) {
  return parse<OrderedJson>(contents, origin);
}

Json read_json_object(const std::filesystem::path& path, size_t max_bytes) {
  Json value = parse_json(read_text_file(path, max_bytes), path.string());
  if (!value.is_object()) {
    fail("{}: expected a JSON object, found {}", path.string(), value.type_name());
  }
  return value;
}

OrderedJson read_settings(const std::filesystem::path& path) {
  constexpr size_t kMaxSettingsBytes = 1 << 20;
  return parse_ordered_json(read_text_file(path, kMaxSettingsBytes), path.string());
}

}  // namespace reprise
