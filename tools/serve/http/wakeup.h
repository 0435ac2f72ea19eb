#pragma once

#include <sys/eventfd.h>

#include "runtime/support/descriptor.h"
#include "tools/serve/http/status_error.h"

namespace reprise::serve {

/// A flag that `poll` can wait for beside a socket. A signal handler may raise it.
class Wakeup {
 public:
  Wakeup() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (event_.get() < 0) throw StatusError(503, "the server has no file descriptors left");
  }

  void raise() const { eventfd_write(event_.get(), 1); }
  void clear() const {
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
  }
  int descriptor() const { return event_.get(); }

 private:
  Descriptor event_;
};

}  // namespace reprise::serve
