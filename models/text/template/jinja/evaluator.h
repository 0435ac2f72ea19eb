#pragma once

#include "models/text/template/jinja/render.h"
#include "models/text/template/jinja/scope.h"

namespace reprise::jinja {

/// One rendering. Expressions are in expressions.cpp, statements in statements.cpp.
class Evaluator {
 public:
  Evaluator(const Mapping& variables, std::time_t now, Observer* observer)
      : variables_(variables), globals_(now), observer_(observer) {}

  Text run(const Body& body);
  /// Of the innermost statement or expression under way: after an error, the one that failed.
  int line() const { return line_; }

 private:
  static constexpr const char* kRecursion = "macros and expressions recurse";

  Value evaluate(const Expression& expression, const Scope& scope);
  Value evaluate(const Literal& node, const Scope& scope);
  Value evaluate(const Variable& node, const Scope& scope);
  Value evaluate(const SequenceDisplay& node, const Scope& scope);
  Value evaluate(const MappingDisplay& node, const Scope& scope);
  Value evaluate(const Attribute& node, const Scope& scope);
  Value evaluate(const Subscript& node, const Scope& scope);
  Value evaluate(const Slice& node, const Scope& scope);
  Value evaluate(const Call& node, const Scope& scope);
  Value evaluate(const Application& node, const Scope& scope);
  Value evaluate(const Unary& node, const Scope& scope);
  Value evaluate(const Binary& node, const Scope& scope);
  Value evaluate(const Sum& node, const Scope& scope);
  Value evaluate(const Logical& node, const Scope& scope);
  Value evaluate(const Comparison& node, const Scope& scope);
  Value evaluate(const Conditional& node, const Scope& scope);
  List evaluate_all(const Expressions& expressions, const Scope& scope);
  Arguments evaluate_arguments(const ArgumentList& list, const Scope& scope);
  Value apply(const BuiltinCall& builtin, const Value& subject, const Scope& scope);

  Flow execute(const Body& body, Scope& scope, Text& out);
  Flow execute(const Output& node, Scope& scope, Text& out);
  Flow execute(const If& node, Scope& scope, Text& out);
  Flow execute(const For& node, Scope& scope, Text& out);
  Flow execute(const Assignment& node, Scope& scope, Text& out);
  Flow execute(const Capture& node, Scope& scope, Text& out);
  Flow execute(const Scoped& node, Scope& scope, Text& out);
  Flow execute(const Macro& node, Scope& scope, Text& out);
  Flow execute(const CallBlock& node, Scope& scope, Text& out);
  Flow execute(Flow node, Scope& scope, Text& out);
  void assign(const Target& target, Value value, Scope& scope);
  Value close_over(const Macro& macro, Scope& scope);
  Value call(const Macro& macro, const Scope& home, const Arguments& arguments);
  void report(const Text& out, size_t begin, Source subject);

  const Mapping& variables_;
  Globals globals_;
  Observer* observer_;
  Text output_;
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace reprise::jinja
