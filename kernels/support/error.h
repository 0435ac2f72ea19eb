#pragma once

#include <stdexcept>

namespace reprise {

/// A failure that the user can act on. Its message is one line that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Device or host memory ran out. A scheduler may release something and try again.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace reprise
