#include "runtime/executor/device_trace.h"

#include "kernels/support/format.h"
#include "runtime/support/trace.h"

namespace reprise {

void DeviceTrace::launch(const Operation& operation) {
  const auto* product = std::get_if<LinearArgs>(&operation);
  record(std::string(kOperationNames[operation.index()]),
         product ? text("{} x {}", product->weight.rows, product->weight.columns) : "",
         [&] { device_.launch(operation); });
}

void DeviceTrace::flush() {
  for (const Span& span : spans_) {
    trace(Track::kDevice, span.name, span.detail, span.start->time(), span.end->time());
  }
  spans_.clear();
}

}  // namespace reprise
