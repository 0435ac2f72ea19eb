#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "tools/serve/http/wakeup.h"

namespace reprise::serve {

/// Accepts connections, and gives each a thread.
class Listener {
 public:
  /// Takes the address at once, but refuses connections until `run`. Port 0 takes a free one.
  Listener(const std::string& host, int32_t port);

  std::string url() const { return url_; }
  bool is_loopback() const { return is_loopback_; }
  int32_t connections() const { return connections_; }

  void listen();
  /// `serve(socket, is_surplus)` must not throw. A few connections past `most` are served as
  /// surplus, so that they can be told why; any more are closed. Returns once `closing` has been
  /// raised and every thread has ended.
  void run(int32_t most, const Wakeup& closing, const std::function<void(Descriptor, bool)>& serve);

 private:
  Descriptor socket_;
  std::string url_;
  bool is_loopback_ = false;
  std::atomic<int32_t> connections_ = 0;
};

}  // namespace reprise::serve
