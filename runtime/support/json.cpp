#include "runtime/support/json.h"

#include <string>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/support/files.h"

namespace reprise {
namespace {

// The parser is iterative, but copying, printing and comparing a value all recurse.
void check_depth(std::string_view contents, std::string_view origin) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < contents.size(); ++i) {
    const char c = contents[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      i += c == '\\';
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > kMaxJsonDepth) {
      fail("{}: JSON is nested more than {} levels deep", origin, kMaxJsonDepth);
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
  check_depth(contents, origin);
  try {
    return Value::parse(contents);
  } catch (const nlohmann::json::exception& error) {
    fail("{}: not valid JSON: {}", origin, cause_of(error));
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

}  // namespace reprise
