#include "tools/serve/prometheus.h"

#include <algorithm>

#include "kernels/support/format.h"

namespace reprise::serve {

void Histogram::add(double value) {
  ++counts_[std::ranges::lower_bound(bounds_, value) - bounds_.begin()];
  sum_ += value;
}

std::string label(std::string_view name, std::string_view value) {
  std::string escaped;
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return text("{}=\"{}\"", name, escaped);
}

void Exposition::begin(std::string_view name, const char* type, const char* help) {
  family_ = prefix_ + std::string(name);
  lines += text("# HELP {0} {1}\n# TYPE {0} {2}\n", family_, help, type);
}

void Exposition::write(std::string_view suffix, const std::string& labels, double value) {
  const std::string all = labels_ + (labels_.empty() || labels.empty() ? "" : ",") + labels;
  lines += text("{}{}{} {}\n", family_, suffix, all.empty() ? "" : "{" + all + "}", value);
}

void Exposition::declare(std::string_view name, const char* help) {
  begin(name, name.ends_with("_total") ? "counter" : "gauge", help);
}

void Exposition::single(std::string_view name, double value, const char* help) {
  declare(name, help);
  sample("", value);
}

void Exposition::histogram(std::string_view name, const Histogram& values, const char* help) {
  begin(name, "histogram", help);
  double total = 0;
  for (size_t i = 0; i < values.counts_.size(); ++i) {
    total += static_cast<double>(values.counts_[i]);
    write("_bucket",
          label("le", i < values.bounds_.size() ? text("{}", values.bounds_[i]) : "+Inf"), total);
  }
  write("_sum", "", values.sum_);
  write("_count", "", total);
}

}  // namespace reprise::serve
