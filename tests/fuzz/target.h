#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/support/error.h"

/// `read` takes the input. An Error is a reader's right answer to a bad one; all else is a finding.
#define REPRISE_FUZZ_TARGET(read)                                           \
  extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { \
    try {                                                                   \
      read(std::string_view(reinterpret_cast<const char*>(data), size));    \
    } catch (const reprise::Error&) {                                       \
      return 0;                                                             \
    }                                                                       \
    return 0;                                                               \
  }
