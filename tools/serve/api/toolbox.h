#pragma once

#include <nlohmann/json.hpp>

#include "tools/serve/api/api.h"

namespace reprise::serve {

enum class ToolUse : uint8_t { kAuto, kNone, kRequired };

/// The tools of a request, and what it demands of their use.
struct Toolbox {
  /// `tool` is as in OpenAI's chat API.
  void add(OrderedJson tool, const std::string& place);
  /// With the description that `source` has, if any.
  void add(const JsonFields& source, const std::string& name, const OrderedJson* schema);
  /// A function of one string, "input", for a tool that takes free text.
  void add_custom(const JsonFields& source, const std::string& name);
  /// OpenAI's words: "auto", "none", "required", or an object that names tools. Call it last.
  void read_choice(const JsonFields& request);

  /// The start of the answer, which is empty unless a call is required.
  std::string opening(const ServedModel& model) const;

  /// Null if there are none.
  OrderedJson tools;
  ToolUse use = ToolUse::kAuto;
  /// Empty for any.
  std::string required;
  bool is_one_call = false;
};

/// The one name by which the model knows a tool in a namespace.
inline std::string shown_name(const std::string& group, const std::string& name) {
  return group.empty() ? name : group + "." + name;
}

}  // namespace reprise::serve
