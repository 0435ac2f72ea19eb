// The report as one HTML file. Its script, in page/, draws it and makes text nodes only.

#include <nlohmann/json.hpp>

#include "tools/output.h"
#include "tools/simulate/embedded.h"
#include "tools/simulate/report.h"

namespace reprise::simulate {

std::string as_page(const OrderedJson& report) {
  constexpr std::string_view kPlace = "/*report*/";
  // JSON has these only in strings. Escaped, no text can end the element that holds the report.
  std::string data;
  for (const char c : as_line(report))
    data += c == '<' ? "\\u003c" : c == '>' ? "\\u003e" : c == '&' ? "\\u0026" : std::string(1, c);
  std::string page(page_template());
  return page.replace(page.find(kPlace), kPlace.size(), data);
}

}  // namespace reprise::simulate
