#pragma once

#include <functional>
#include <string_view>

#include "models/text/template/jinja/value.h"

namespace reprise::jinja {

/// The state of a `for`, which templates see as `loop`. As in Jinja, the condition of
/// `for x in y if z` is tested as late as possible, so it sees what earlier iterations have set.
class Loop {
 public:
  using Condition = std::function<bool(const Value&)>;

  /// `candidates` has items. `condition` may be empty.
  Loop(Value candidates, Condition condition)
      : candidates_(std::move(candidates)), condition_(std::move(condition)) {}

  const Value& candidates() const { return candidates_; }
  /// Moves to the next item, and returns null after the last.
  const Value* advance();
  /// Stops testing candidates: the loop may outlive what its condition refers to.
  void finish() { finished_ = true; }

  size_t length();
  Value attribute(const Value& name);

 private:
  const Value* item(size_t position);

  Value candidates_;
  Condition condition_;
  std::vector<const Value*> accepted_;
  size_t tested_ = 0;
  size_t started_ = 0;
  bool finished_ = false;
};

}  // namespace reprise::jinja
