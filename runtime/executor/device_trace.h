#pragma once

#include <string>
#include <vector>

#include "kernels/device/device.h"

namespace reprise {

/// For each launch in a list, its layer and weight. It may end before the list does.
using LaunchPlaces = std::vector<std::string>;

/// Spans of a device's work, which reach the trace once the device has run them.
class DeviceTrace {
 public:
  explicit DeviceTrace(Device& device) : device_(device) {}

  template <typename Queue>
  void record(std::string name, std::string detail, const Queue& queue) {
    std::unique_ptr<Timestamp> start = device_.stamp();
    queue();
    spans_.push_back({std::move(name), std::move(detail), std::move(start), device_.stamp()});
  }
  /// Launches one operation under its own name.
  void launch(const Launch& operation, std::string place);
  /// After the device was synchronised.
  void flush();

 private:
  struct Span {
    std::string name;
    std::string detail;
    std::unique_ptr<Timestamp> start;
    std::unique_ptr<Timestamp> end;
  };

  Device& device_;
  std::vector<Span> spans_;
};

}  // namespace reprise
