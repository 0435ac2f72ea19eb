#include "kernels/kv/kv_format.h"

#include "kernels/support/format.h"

namespace reprise {

KvFormat kv_format_named(std::string_view name) {
  std::string known;
  for (const NamedKvFormat& each : kKvFormats) {
    if (each.name == name) return each.format;
    known += text("{}{}", known.empty() ? "" : ", ", each.name);
  }
  fail("there is no KV format '{}'; there are {}", printable(name), known);
}

std::string name_of(KvFormat format) {
  for (const NamedKvFormat& each : kKvFormats) {
    if (each.format == format) return std::string(each.name);
  }
  return text("{}/{}", kKvEncodingNames[static_cast<size_t>(format.keys)],
              kKvEncodingNames[static_cast<size_t>(format.values)]);
}

}  // namespace reprise
