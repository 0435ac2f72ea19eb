#include "models/text/template/jinja/loop.h"

#include "kernels/support/format.h"
#include "models/text/template/jinja/arguments.h"
#include "models/text/template/jinja/limits.h"

namespace reprise::jinja {

const Value* Loop::item(size_t position) {
  const List& all = candidates_.as_items();
  if (!condition_) return position < all.size() ? &all[position] : nullptr;
  while (accepted_.size() <= position && tested_ < all.size() && !finished_) {
    const Value& candidate = all[tested_++];
    if (condition_(candidate)) accepted_.push_back(&candidate);
  }
  return position < accepted_.size() ? accepted_[position] : nullptr;
}

const Value* Loop::advance() {
  Budget::step();
  const Value* next = item(started_);
  if (next != nullptr) ++started_;
  return next;
}

size_t Loop::length() {
  if (!condition_) return candidates_.length();
  item(SIZE_MAX);
  return accepted_.size();
}

Value Loop::attribute(const Value& name) {
  const std::string_view key = name.as_view();
  if (key == "index0") return Value::integer(started_ - 1);
  if (key == "index") return Value::integer(started_);
  if (key == "first") return Value::boolean(started_ == 1);
  if (key == "last") return Value::boolean(item(started_) == nullptr);
  if (key == "length") return Value::integer(length());
  if (key == "revindex0") return Value::integer(length() - started_);
  if (key == "revindex") return Value::integer(length() - started_ + 1);
  if (key == "depth0") return Value::integer(0);
  if (key == "depth") return Value::integer(1);
  if (key == "previtem" && started_ > 1) return *item(started_ - 2);
  if (key == "nextitem" && item(started_) != nullptr) return *item(started_);
  if (key == "changed") fail("'loop.changed' is not supported");
  if (key != "cycle") return Value::undefined(name);
  return Value::function([index = started_ - 1](const Arguments& arguments) {
    if (arguments.positional.empty()) fail("'loop.cycle' needs at least one argument");
    return arguments.positional[index % arguments.positional.size()];
  });
}

}  // namespace reprise::jinja
