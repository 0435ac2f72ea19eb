#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "models/text/template/jinja/builtins.h"

// The syntax tree. Names that become keys at run time are held as string values.
namespace reprise::jinja {

struct Expression;
using ExpressionPtr = std::unique_ptr<const Expression>;
using Expressions = std::vector<ExpressionPtr>;

struct ArgumentList {
  Expressions positional;
  std::vector<std::pair<Value, ExpressionPtr>> named;
  ExpressionPtr more_positional;  ///< *items
  ExpressionPtr more_named;       ///< **mapping
};

/// What follows `|` or `is`.
struct BuiltinCall {
  const char* category;  ///< "filter" or "test"
  std::string name;
  Builtin function;  ///< Null for an unknown name, which is an error only if it is reached.
  ArgumentList arguments;
};

struct Literal {
  Value value;
};
struct Variable {
  Value name;
};
struct SequenceDisplay {
  Kind kind;
  Expressions items;
};
struct MappingDisplay {
  std::vector<std::pair<ExpressionPtr, ExpressionPtr>> entries;
};
struct Attribute {
  ExpressionPtr object;
  Value name;
};
struct Subscript {
  ExpressionPtr object, key;
};
struct Slice {
  ExpressionPtr object, start, stop, step;
};
struct Call {
  ExpressionPtr callee;
  ArgumentList arguments;
};
struct Application {
  ExpressionPtr subject;
  BuiltinCall builtin;
};
struct Unary {
  Value (*apply)(const Value&);
  ExpressionPtr operand;
};
struct Binary {
  Value (*apply)(const Value&, const Value&);
  ExpressionPtr left, right;
};
/// a + b + c, or a ~ b ~ c.
struct Sum {
  Value (*apply)(Value, const Value&);
  Expressions terms;
};
/// a and b and c, or a or b or c.
struct Logical {
  bool stops_at;
  Expressions terms;
};
/// a < b <= c.
struct Comparison {
  using Relation = bool (*)(const Value&, const Value&);
  ExpressionPtr first;
  std::vector<std::pair<Relation, ExpressionPtr>> links;
};
struct Conditional {
  ExpressionPtr condition, then, otherwise;
};

struct Expression {
  std::variant<Literal, Variable, SequenceDisplay, MappingDisplay, Attribute, Subscript, Slice,
               Call, Application, Unary, Binary, Sum, Logical, Comparison, Conditional>
      node;
  int line;
};

struct Statement;
using Body = std::vector<Statement>;

/// `name`, `name.attribute` of a namespace, or, without a name, a tuple to unpack.
struct Target {
  Value name;
  Value attribute;
  std::vector<Target> parts;
};

struct Output {
  ExpressionPtr value;
};
struct If {
  /// An `else` has no condition.
  std::vector<std::pair<ExpressionPtr, Body>> branches;
};
struct For {
  Target target;
  ExpressionPtr items, condition;
  Body body, otherwise;
};
struct Assignment {
  Target target;
  ExpressionPtr value;
};
/// A `set` block, or without a target a `filter` block.
struct Capture {
  std::optional<Target> target;
  std::vector<BuiltinCall> filters;
  Body body;
};
/// A `with` or `generation` block.
struct Scoped {
  std::vector<Assignment> assignments;
  Body body;
};
struct Macro {
  Value name;
  /// Names, each with its default or null.
  std::vector<std::pair<Value, ExpressionPtr>> parameters;
  // Jinja accepts these extras only from a macro that mentions them.
  bool takes_varargs = false;
  bool takes_kwargs = false;
  bool takes_caller = false;
  Body body;
};
struct CallBlock {
  Macro caller;
  ExpressionPtr call;
};
enum class Flow { kNext, kBreak, kContinue };

struct Statement {
  std::variant<Output, If, For, Assignment, Capture, Scoped, Macro, CallBlock, Flow> node;
  int line;
};

}  // namespace reprise::jinja
