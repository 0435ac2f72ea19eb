// Renders chat templates for the Python tests. Each line of standard input is a JSON request with
// "source" or "folder" (and perhaps "file"), "messages", and optionally "tools", "kwargs",
// "add_generation_prompt" and "now". Each gives one line: the rendering, or {"error": ...}.

#include <iostream>
#include <string>

#include <nlohmann/json.hpp>

#include "kernels/support/error.h"
#include "models/text/template/chat_template.h"

namespace reprise {
namespace {

OrderedJson spans_of(const std::vector<SourceSpan>& spans) {
  OrderedJson list = OrderedJson::array();
  for (const SourceSpan& span : spans) list.push_back({span.begin, span.end, span.index});
  return list;
}

OrderedJson answer(const OrderedJson& request) {
  const ChatTemplate chat_template =
      request.contains("source")
          ? ChatTemplate::from_source(request.value("source", ""), "template")
          : ChatTemplate::load(request.value("folder", ""), request.value("file", ""));
  const OrderedJson tools = request.value("tools", OrderedJson());
  const OrderedJson kwargs = request.value("kwargs", OrderedJson());
  const RenderedChat chat =
      chat_template.render(request.at("messages"),
                           {.tools = &tools,
                            .chat_template_kwargs = &kwargs,
                            .add_generation_prompt = request.value("add_generation_prompt", false),
                            .now = request.value("now", std::time_t{0})});
  return {{"text", chat.text},
          {"message_starts", chat.message_starts},
          {"generation_prompt_start", chat.generation_prompt_start},
          {"message_text", spans_of(chat.message_text)},
          {"tool_text", spans_of(chat.tool_text)}};
}

std::string answer_line(const std::string& line) {
  try {
    return answer(parse_ordered_json(line, "request")).dump();
  } catch (const Error& error) {
    return OrderedJson{{"error", error.what()}}.dump();
  }
}

}  // namespace
}  // namespace reprise

int main() {
  try {
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << reprise::answer_line(line) << '\n' << std::flush;
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
