#pragma once

#include <utility>

#include "runtime/support/json_fields.h"

namespace reprise {

class Attachments;
class Toolbox;

/// The text of a message's content.
struct Content {
  /// Takes a string, or a list of any API's parts. `place` names it in a refusal.
  void add(const OrderedJson* content, const std::string& place);
  /// What is not text becomes a placeholder of `attachments`, or without those a notice.
  void add_part(const OrderedJson& part, const std::string& place);

  std::string text;
  /// A billing header at the start of a system's content is dropped.
  bool is_system = false;
  /// An assistant's thinking goes to `reasoning`. Anyone else's is text.
  bool is_assistant = false;
  std::string reasoning;
  /// Set for a tool's result: a reference in it loads a tool from here.
  Toolbox* toolbox = nullptr;
  bool has_tool_reference = false;
  /// Set for a user's message and for a tool's result.
  Attachments* attachments = nullptr;

 private:
  void add_thinking(const JsonFields& part, const std::string& place);
};

inline bool is_system_role(std::string_view role) {
  return role == "system" || role == "developer";
}

/// The items of a list of objects, each with its place: "messages[2]".
std::vector<std::pair<JsonFields, std::string>> objects_in(const JsonFields& fields,
                                                           const std::string& place,
                                                           const char* name);

}  // namespace reprise
