#pragma once

#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "kernels/support/error.h"

namespace reprise {

/// Succeeds when `action` throws an Error of one line that contains `expected`.
template <typename Action>
testing::AssertionResult refuses(const Action& action, std::string_view expected) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (message.find(expected) != std::string::npos && message.find('\n') == std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "wanted \"" << expected << "\" in: " << message;
  }
  return testing::AssertionFailure() << "nothing was refused; wanted \"" << expected << '"';
}

}  // namespace reprise

#define EXPECT_REFUSED(statement, expected) \
  EXPECT_TRUE(::reprise::refuses([&] { statement; }, expected))
