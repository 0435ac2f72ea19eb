#include <utility>

#include "models/text/template/jinja/evaluator.h"
#include "models/text/template/jinja/lookup.h"

namespace reprise::jinja {

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  const int outer_line = std::exchange(line_, expression.line);
  const DepthGuard guard(depth_, kMaxRecursion, kRecursion);
  Budget::step();
  Value result =
      std::visit([&](const auto& node) { return evaluate(node, scope); }, expression.node);
  line_ = outer_line;
  return result;
}

List Evaluator::evaluate_all(const Expressions& expressions, const Scope& scope) {
  Budget::write(expressions.size() * sizeof(Value));
  List values;
  values.reserve(expressions.size());
  for (const ExpressionPtr& expression : expressions)
    values.push_back(evaluate(*expression, scope));
  return values;
}

Arguments Evaluator::evaluate_arguments(const ArgumentList& list, const Scope& scope) {
  Arguments arguments{evaluate_all(list.positional, scope), {}};
  if (list.more_positional) {
    const Value more = evaluate(*list.more_positional, scope).iterate();
    Budget::write(more.length() * sizeof(Value));
    for (const Value& item : more.as_items()) arguments.positional.push_back(item);
  }
  for (const auto& [name, value] : list.named) arguments.named.set(name, evaluate(*value, scope));
  if (list.more_named) {
    const Value more = evaluate(*list.more_named, scope);
    for (const auto& [name, value] : more.as_mapping().entries()) {
      arguments.named.set(name.as_view(), value);
    }
  }
  return arguments;
}

Value Evaluator::apply(const BuiltinCall& builtin, const Value& subject, const Scope& scope) {
  if (builtin.function == nullptr) refuse_builtin(builtin.category, builtin.name);
  return builtin.function(subject, evaluate_arguments(builtin.arguments, scope));
}

Value Evaluator::evaluate(const Literal& node, const Scope&) { return node.value; }

Value Evaluator::evaluate(const Variable& node, const Scope& scope) {
  const std::string_view name = node.name.as_view();
  if (const Value* local = scope.find(name)) return *local;
  if (const Value* given = variables_.find(name)) return *given;
  return globals_.find(name).value_or(Value::undefined(node.name));
}

Value Evaluator::evaluate(const SequenceDisplay& node, const Scope& scope) {
  return Value(evaluate_all(node.items, scope), node.kind);
}

Value Evaluator::evaluate(const MappingDisplay& node, const Scope& scope) {
  Mapping mapping;
  for (const auto& entry : node.entries) {
    const Value key = evaluate(*entry.first, scope);
    mapping.set(key, evaluate(*entry.second, scope));
  }
  return Value(std::move(mapping));
}

Value Evaluator::evaluate(const Attribute& node, const Scope& scope) {
  return get_attribute(evaluate(*node.object, scope), node.name);
}

Value Evaluator::evaluate(const Subscript& node, const Scope& scope) {
  const Value object = evaluate(*node.object, scope);
  return get_item(object, evaluate(*node.key, scope));
}

Value Evaluator::evaluate(const Slice& node, const Scope& scope) {
  const Value object = evaluate(*node.object, scope);
  const Value start = evaluate(*node.start, scope);
  const Value stop = evaluate(*node.stop, scope);
  return get_slice(object, start, stop, evaluate(*node.step, scope));
}

Value Evaluator::evaluate(const Call& node, const Scope& scope) {
  const Value callee = evaluate(*node.callee, scope);
  return callee.as_function()(evaluate_arguments(node.arguments, scope));
}

Value Evaluator::evaluate(const Application& node, const Scope& scope) {
  return apply(node.builtin, evaluate(*node.subject, scope), scope);
}

Value Evaluator::evaluate(const Unary& node, const Scope& scope) {
  return node.apply(evaluate(*node.operand, scope));
}

Value Evaluator::evaluate(const Binary& node, const Scope& scope) {
  const Value left = evaluate(*node.left, scope);
  return node.apply(left, evaluate(*node.right, scope));
}

Value Evaluator::evaluate(const Sum& node, const Scope& scope) {
  Value total = evaluate(*node.terms[0], scope);
  for (size_t i = 1; i < node.terms.size(); ++i) {
    total = node.apply(std::move(total), evaluate(*node.terms[i], scope));
  }
  return total;
}

Value Evaluator::evaluate(const Logical& node, const Scope& scope) {
  Value value;
  for (const ExpressionPtr& term : node.terms) {
    value = evaluate(*term, scope);
    if (value.truthy() == node.stops_at) break;
  }
  return value;
}

Value Evaluator::evaluate(const Comparison& node, const Scope& scope) {
  Value left = evaluate(*node.first, scope);
  for (const auto& [holds, operand] : node.links) {
    Value right = evaluate(*operand, scope);
    if (!holds(left, right)) return Value::boolean(false);
    left = std::move(right);
  }
  return Value::boolean(true);
}

Value Evaluator::evaluate(const Conditional& node, const Scope& scope) {
  return evaluate(evaluate(*node.condition, scope).truthy() ? *node.then : *node.otherwise, scope);
}

}  // namespace reprise::jinja
