#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/device/device.h"
#include "runtime/support/json.h"

namespace reprise::simulate {

inline constexpr int32_t kProfileVersion = 1;

/// A rate that depends on the rows of a step.
struct RateByRows {
  struct Point {
    int32_t rows;
    double tflops;
  };

  /// Time is linear in the rows between two points. Below the first it is constant, and above the
  /// last the rate is.
  double tflops_at(int32_t rows) const;

  /// At least one, with rising rows.
  std::vector<Point> points;
};

/// What a device does in a second. docs/simulate.md explains the file; later versions may only add
/// fields to it.
struct Profile {
  std::string device;
  DeviceKind kind = DeviceKind::kCuda;
  /// Whether `bench calibrate` wrote the rates. `origin` says where they come from, in a sentence.
  bool is_calibrated = false;
  std::string origin;
  /// The encodings of the matrices and the KV format that were timed. Empty if unknown.
  std::string weights;
  std::string kv;
  /// Free, before the weights are loaded.
  uint64_t device_bytes = 0;
  uint64_t host_bytes = 0;

  /// For each operation of a step, whatever its size.
  double operation_us = 0;
  double lookup_ns_per_token = 0;
  double weight_gb_per_second = 0;
  double activation_gb_per_second = 0;
  double scan_tflops = 0;
  RateByRows products;
  RateByRows attention;
  double ram_gb_per_second = 0;
  std::optional<double> disk_gb_per_second;
  /// A shared tier is no part of a host, so a profile's file does not have these. They are assumed.
  double remote_gb_per_second = 1;
  double remote_latency_ms = 10;
};

OrderedJson to_json(const Profile& profile);

/// Of a file, or of a profile that ships with the program. An empty `name` gives the usual one for
/// that kind of device.
Profile find_profile(const std::string& name, DeviceKind kind);

}  // namespace reprise::simulate
