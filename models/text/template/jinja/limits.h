#pragma once

#include <cstddef>
#include <cstdint>

namespace reprise::jinja {

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;
inline constexpr size_t kMaxNameBytes = 128;
/// Blocks and brackets inside one another.
inline constexpr int kMaxNesting = 100;
/// Names, operators, filters and lookups in one tag.
inline constexpr int kMaxTagSize = 1'000;
/// Statements and expressions under way at once, across macro calls.
inline constexpr int kMaxRecursion = 800;
/// Lists and mappings inside one another.
inline constexpr int kMaxValueDepth = 128;
/// The same as in Jinja's sandbox.
inline constexpr int64_t kMaxRange = 100'000;
/// Any one string, and so the output.
inline constexpr size_t kMaxStringBytes = size_t{64} << 20;
inline constexpr size_t kMaxSteps = 20'000'000;
/// All that a rendering writes into strings and containers, freed since or not.
inline constexpr size_t kMaxWrittenBytes = size_t{512} << 20;

/// Meters the calling thread's work on values while it lives. It is ambient so that the
/// constructors of strings and containers can charge it, and no filter can forget to.
class Budget {
 public:
  Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  /// A step is one statement, one expression or one item visited.
  static void step(size_t count = 1);
  static void read(size_t bytes) { step(1 + bytes / 16); }
  static void write(size_t bytes);

 private:
  Budget* outer_;
  size_t steps_ = 0;
  size_t written_ = 0;
};

/// Counts one level of recursion while it lives.
class DepthGuard {
 public:
  /// `what` completes "... more than LIMIT levels deep".
  DepthGuard(int& depth, int limit, const char* what);
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;
  ~DepthGuard() { --depth_; }

 private:
  int& depth_;
};

}  // namespace reprise::jinja
