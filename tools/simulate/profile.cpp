#include "tools/simulate/profile.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/support/files.h"
#include "runtime/support/json_fields.h"
#include "tools/simulate/embedded.h"

namespace reprise::simulate {
namespace {

constexpr double kLeastRate = 1e-9;
constexpr double kMostRate = 1e9;

double to_five_digits(double value) { return std::stod(text("{:.5g}", value)); }

OrderedJson json_of(const RateByRows& rates) {
  OrderedJson points = OrderedJson::object();
  for (const auto [rows, tflops] : rates.points)
    points[std::to_string(rows)] = to_five_digits(tflops);
  return points;
}

RateByRows read_rates(const JsonFields& fields, const char* name) {
  const JsonFields points = fields.object(name);
  if (!fields.has(name) || fields.find(name)->empty())
    fields.refuse(name, "it must give a rate for at least one number of rows");
  RateByRows rates;
  for (const auto& entry : fields.find(name)->items()) {
    int32_t rows = 0;
    std::from_chars(entry.key().data(), entry.key().data() + entry.key().size(), rows);
    if (rows < 1 || std::to_string(rows) != entry.key())
      fields.refuse(name, text("its key '{}' must be a number of rows", printable(entry.key())));
    rates.points.push_back({rows, points.number(entry.key(), kLeastRate, kMostRate)});
  }
  std::ranges::sort(rates.points, {}, &RateByRows::Point::rows);
  return rates;
}

Profile read_profile(const OrderedJson& file, const std::string& name) {
  const JsonFields fields(file, name + ": ");
  if (fields.integer("profile_version", 1, INT32_MAX) > kProfileVersion)
    fields.refuse("profile_version", text("this release reads up to {}", kProfileVersion));
  const std::string kind = fields.string("kind");
  if (kind != "cuda" && kind != "cpu") fields.refuse("kind", "it must be cuda or cpu");
  const auto rate = [&](const char* field) { return fields.number(field, kLeastRate, kMostRate); };
  const auto bytes = [&](const char* field) {
    return static_cast<uint64_t>(fields.integer(field, 1, INT32_MAX)) << 20;
  };
  Profile profile{.device = fields.string("device"),
                  .kind = device_kind_named(kind),
                  .is_calibrated = fields.flag("calibrated"),
                  .origin = fields.string("origin", ""),
                  .weights = fields.string("weights", ""),
                  .kv = fields.string("kv", ""),
                  .device_bytes = bytes("device_memory_mib"),
                  .host_bytes = bytes("host_memory_mib"),
                  .operation_us = fields.number("operation_us", 0, kMostRate),
                  .lookup_ns_per_token = fields.number("lookup_ns_per_token", 0, kMostRate),
                  .weight_gb_per_second = rate("weight_gb_per_second"),
                  .activation_gb_per_second = rate("activation_gb_per_second"),
                  .scan_tflops = rate("scan_tflops"),
                  .products = read_rates(fields, "product_tflops_by_rows"),
                  .attention = read_rates(fields, "attention_tflops_by_rows"),
                  .ram_gb_per_second = rate("ram_gb_per_second")};
  if (fields.has("disk_gb_per_second")) profile.disk_gb_per_second = rate("disk_gb_per_second");
  return profile;
}

}  // namespace

double RateByRows::tflops_at(int32_t rows) const {
  const auto above = std::ranges::lower_bound(points, rows, {}, &Point::rows);
  if (above == points.end()) return points.back().tflops;
  const double longer = above->rows / above->tflops;
  if (above == points.begin()) return rows / longer;
  const Point& below = *(above - 1);
  const double share = static_cast<double>(rows - below.rows) / (above->rows - below.rows);
  return rows / std::lerp(below.rows / below.tflops, longer, share);
}

OrderedJson to_json(const Profile& profile) {
  return {{"profile_version", kProfileVersion},
          {"device", profile.device},
          {"kind", profile.kind == DeviceKind::kCuda ? "cuda" : "cpu"},
          {"calibrated", profile.is_calibrated},
          {"origin", profile.origin},
          {"weights", profile.weights},
          {"kv", profile.kv},
          {"device_memory_mib", profile.device_bytes >> 20},
          {"host_memory_mib", profile.host_bytes >> 20},
          {"operation_us", to_five_digits(profile.operation_us)},
          {"lookup_ns_per_token", to_five_digits(profile.lookup_ns_per_token)},
          {"weight_gb_per_second", to_five_digits(profile.weight_gb_per_second)},
          {"activation_gb_per_second", to_five_digits(profile.activation_gb_per_second)},
          {"scan_tflops", to_five_digits(profile.scan_tflops)},
          {"ram_gb_per_second", to_five_digits(profile.ram_gb_per_second)},
          {"disk_gb_per_second", profile.disk_gb_per_second
                                     ? OrderedJson(to_five_digits(*profile.disk_gb_per_second))
                                     : OrderedJson()},
          {"product_tflops_by_rows", json_of(profile.products)},
          {"attention_tflops_by_rows", json_of(profile.attention)}};
}

Profile find_profile(const std::string& name, DeviceKind kind) {
  const std::string wanted = !name.empty() ? name : kind == DeviceKind::kCpu ? "cpu" : "h100";
  std::string names;
  for (const EmbeddedFile& shipped : shipped_profiles()) {
    if (shipped.name == wanted)
      return read_profile(parse_ordered_json(shipped.contents, wanted), wanted);
    names += text("{}{}", names.empty() ? "" : ", ", shipped.name);
  }
  if (!is_listed(wanted)) fail("--profile {} is neither a file nor one of {}", wanted, names);
  return read_profile(read_settings(wanted), wanted);
}

}  // namespace reprise::simulate
