#include "models/requests/content.h"

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/requests/attachments.h"
#include "models/requests/toolbox.h"
#include "runtime/support/work_meter.h"

namespace reprise {
namespace {

// It changes with each request, and would stand before everything that they share.
std::string without_billing_header(std::string words) {
  if (!words.starts_with("x-anthropic-billing-header:")) return words;
  return words.erase(0, words.find_first_not_of('\n', words.find('\n')));
}

}  // namespace

void Content::add(const OrderedJson* content, const std::string& place) {
  if (content == nullptr) return;
  if (!content->is_array()) return add_part(*content, place);
  for (size_t i = 0; i < content->size(); ++i)
    add_part((*content)[i], reprise::text("{}[{}]", place, i));
}

void Content::add_part(const OrderedJson& part, const std::string& place) {
  WorkMeter::step();
  const auto add_text = [&](const std::string& words) {
    text += is_system && text.empty() ? without_billing_header(words) : words;
  };
  if (part.is_string()) return add_text(part.get_ref<const std::string&>());
  if (!part.is_object()) refuse_value(place, part, "content must be a string or a list of parts");
  const JsonFields fields(part, place + ".");
  const std::string type = fields.string("type", "text");
  if (type == "thinking" || type == "reasoning" || type == "reasoning_text") {
    add_thinking(fields, place);
  } else if (type == "redacted_thinking") {
    // Only the provider that wrote it can read it.
  } else if (type.ends_with("text")) {
    add_text(fields.string("text"));
  } else if (type == "refusal") {
    text += fields.string("refusal");
  } else if (type == "tool_reference") {
    const std::string name = fields.string("tool_name");
    text += toolbox != nullptr ? toolbox->load(name) : name + '\n';
    has_tool_reference = true;
  } else if (type == "search_result") {
    add(fields.find("content"), place + ".content");
  } else if (type == "document" && fields.object("source").string("type", "") == "text") {
    text += fields.object("source").string("data");
  } else if (type == "document" && fields.object("source").has("content")) {
    add(fields.object("source").find("content"), place + ".source.content");
  } else {
    text +=
        attachments != nullptr ? attachments->add(part, type, place) : notice_of(medium_of(type));
  }
}

// Providers differ in the field's name, and Mistral's holds a list of parts.
void Content::add_thinking(const JsonFields& part, const std::string& place) {
  for (const char* name : {"thinking", "reasoning", "text", "content", "summary"}) {
    Content thought;
    thought.add(part.find(name), place + "." + name);
    if (thought.text.empty()) continue;
    (is_assistant ? reasoning : text) += thought.text;
    return;
  }
}

std::vector<std::pair<JsonFields, std::string>> objects_in(const JsonFields& fields,
                                                           const std::string& place,
                                                           const char* name) {
  std::vector<std::pair<JsonFields, std::string>> all;
  for (const OrderedJson& item : fields.list(name)) {
    WorkMeter::step();
    const std::string own = text("{}{}{}[{}]", place, place.empty() ? "" : ".", name, all.size());
    if (!item.is_object()) refuse_value(own, item, "it must be an object");
    all.emplace_back(JsonFields(item, own + "."), own);
  }
  return all;
}

}  // namespace reprise
