#pragma once

#include "models/text/template/jinja/value.h"

// Python's operators. Integers have 64 bits, and a result past that is refused.
namespace reprise::jinja {

bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);
bool less_or_equal(const Value& left, const Value& right);
bool contains(const Value& container, const Value& item);

// These two take the left operand by value: with no other handle on it, it grows in place.
Value add(Value left, const Value& right);
/// Jinja's `~`.
Value concatenate(Value left, const Value& right);

Value subtract(const Value& left, const Value& right);
Value multiply(const Value& left, const Value& right);
Value divide(const Value& left, const Value& right);
Value floor_divide(const Value& left, const Value& right);
Value modulo(const Value& left, const Value& right);
Value power(const Value& left, const Value& right);
Value negate(const Value& number);
/// Rounds toward zero.
int64_t truncate(double number);

}  // namespace reprise::jinja
