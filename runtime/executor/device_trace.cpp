#include "runtime/executor/device_trace.h"

#include "kernels/linear/linear.h"
#include "kernels/support/format.h"
#include "runtime/support/trace.h"

namespace reprise {

void DeviceTrace::launch(const Launch& operation, std::string place) {
  // A program's file names the weights, and the trace escapes nothing.
  std::erase_if(place, [](char c) { return c == '"' || c == '\\'; });
  if (const auto* product = operation.as<LinearArgs>())
    place += text(", {} x {}", product->weight.rows, product->weight.columns);
  record(std::string(operation.name()), std::move(place), [&] { device_.launch(operation); });
}

void DeviceTrace::flush() {
  for (const Span& span : spans_) {
    trace(Track::kDevice, span.name, span.detail, span.start->time(), span.end->time());
  }
  spans_.clear();
}

}  // namespace reprise
