#include <algorithm>
#include <utility>

#include "kernels/support/format.h"
#include "models/text/template/jinja/evaluator.h"
#include "models/text/template/jinja/loop.h"
#include "models/text/template/jinja/printing.h"

namespace reprise::jinja {

Text render(const Program& program, const Mapping& variables, std::time_t now, Observer* observer) {
  const Budget budget;
  Evaluator evaluator(variables, now, observer);
  try {
    return evaluator.run(program.body);
  } catch (const Error& error) {
    fail("{}, line {}: {}", program.origin, evaluator.line(), error.what());
  }
}

Text Evaluator::run(const Body& body) {
  Scope scope(nullptr);
  execute(body, scope, output_);
  return std::move(output_);
}

void Evaluator::report(const Text& out, size_t begin, Source subject) {
  if (observer_ != nullptr && &out == &output_ && out.size() > begin) {
    observer_->wrote(out, begin, subject);
  }
}

Flow Evaluator::execute(const Body& body, Scope& scope, Text& out) {
  const DepthGuard guard(depth_, kMaxRecursion, kRecursion);
  for (const Statement& statement : body) {
    const int outer_line = std::exchange(line_, statement.line);
    Budget::step();
    const size_t begin = out.size();
    const Flow flow =
        std::visit([&](const auto& node) { return execute(node, scope, out); }, statement.node);
    report(out, begin, kNoSource);
    line_ = outer_line;
    if (flow != Flow::kNext) return flow;
  }
  return Flow::kNext;
}

Flow Evaluator::execute(Flow node, Scope&, Text&) { return node; }

Flow Evaluator::execute(const Output& node, Scope& scope, Text& out) {
  print(evaluate(*node.value, scope), out);
  return Flow::kNext;
}

Flow Evaluator::execute(const If& node, Scope& scope, Text& out) {
  for (const auto& [condition, body] : node.branches) {
    if (!condition || evaluate(*condition, scope).truthy()) return execute(body, scope, out);
  }
  return Flow::kNext;
}

Flow Evaluator::execute(const For& node, Scope& scope, Text& out) {
  Loop::Condition condition;
  if (node.condition) {
    condition = [&](const Value& item) {
      Scope inner(&scope);
      assign(node.target, item, inner);
      return evaluate(*node.condition, inner).truthy();
    };
  }
  const auto loop = std::make_shared<Loop>(evaluate(*node.items, scope).iterate(), condition);
  const Value loop_value(loop);
  // Jinja runs the `else` unless some iteration has reached the end of the body.
  bool completed_one = false;
  while (const Value* item = loop->advance()) {
    Scope inner(&scope);
    inner.set("loop", loop_value);
    assign(node.target, *item, inner);
    const size_t begin = out.size();
    const Flow flow = execute(node.body, inner, out);
    report(out, begin, item->source());
    if (flow == Flow::kBreak) break;
    completed_one |= flow == Flow::kNext;
  }
  loop->finish();
  Scope inner(&scope);
  return completed_one ? Flow::kNext : execute(node.otherwise, inner, out);
}

void Evaluator::assign(const Target& target, Value value, Scope& scope) {
  Budget::step();
  if (!target.attribute.is_absent()) {
    evaluate(Variable{target.name}, scope).as_namespace().set(target.attribute, std::move(value));
  } else if (!target.name.is_absent()) {
    scope.set(target.name.as_view(), std::move(value));
  } else {
    const Value items = value.iterate();
    if (items.length() != target.parts.size()) {
      fail("cannot unpack {} values into {} names", items.length(), target.parts.size());
    }
    for (size_t i = 0; i < target.parts.size(); ++i) {
      assign(target.parts[i], items.as_items()[i], scope);
    }
  }
}

Flow Evaluator::execute(const Assignment& node, Scope& scope, Text&) {
  const Sum* sum = std::get_if<Sum>(&node.value->node);
  if (sum == nullptr || node.target.attribute.is_absent()) {
    assign(node.target, evaluate(*node.value, scope), scope);
    return Flow::kNext;
  }
  // `ns.text = ns.text + more` lets go of the old value before adding, so that it grows in place.
  List terms = evaluate_all(sum->terms, scope);
  assign(node.target, {}, scope);
  for (size_t i = 1; i < terms.size(); ++i) terms[0] = sum->apply(std::move(terms[0]), terms[i]);
  assign(node.target, std::move(terms[0]), scope);
  return Flow::kNext;
}

Flow Evaluator::execute(const Capture& node, Scope& scope, Text& out) {
  Scope inner(&scope);
  Text captured;
  if (const Flow flow = execute(node.body, inner, captured); flow != Flow::kNext) return flow;
  Value value(std::move(captured));
  for (const BuiltinCall& filter : node.filters) {
    Budget::step();
    value = apply(filter, value, inner);
  }
  if (node.target) {
    assign(*node.target, std::move(value), scope);
  } else {
    out.append(value.as_text());
  }
  return Flow::kNext;
}

Flow Evaluator::execute(const Scoped& node, Scope& scope, Text& out) {
  Scope inner(&scope);
  for (const auto& [target, value] : node.assignments)
    assign(target, evaluate(*value, scope), inner);
  return execute(node.body, inner, out);
}

Flow Evaluator::execute(const Macro& node, Scope& scope, Text&) {
  scope.set(node.name.as_view(), close_over(node, scope));
  return Flow::kNext;
}

Flow Evaluator::execute(const CallBlock& node, Scope& scope, Text& out) {
  const Call& site = std::get<Call>(node.call->node);
  const Value callee = evaluate(*site.callee, scope);
  Arguments arguments = evaluate_arguments(site.arguments, scope);
  arguments.named.set(node.caller.name, close_over(node.caller, scope));
  print(callee.as_function()(arguments), out);
  return Flow::kNext;
}

Value Evaluator::close_over(const Macro& macro, Scope& scope) {
  return Value::function([this, &macro, watched = scope.watch()](const Arguments& arguments) {
    const auto home = watched.lock();
    if (!home) fail("the macro '{}' is called after its block has ended", macro.name.as_view());
    return call(macro, **home, arguments);
  });
}

Value Evaluator::call(const Macro& macro, const Scope& home, const Arguments& arguments) {
  const auto& parameters = macro.parameters;
  const size_t bound = std::min(arguments.positional.size(), parameters.size());
  Scope scope(&home);
  if (macro.takes_varargs) {
    scope.set("varargs", Value(arguments.after(bound).positional, Kind::kTuple));
  } else if (bound < arguments.positional.size()) {
    fail("the macro '{}' takes at most {} arguments", macro.name.as_view(), bound);
  }

  Mapping extras;
  for (const auto& entry : arguments.named.entries()) {
    const std::string_view name = entry.first.as_view();
    Budget::step(parameters.size());
    if (std::any_of(parameters.begin() + bound, parameters.end(),
                    [&](const auto& parameter) { return parameter.first.as_view() == name; }) ||
        (macro.takes_caller && name == "caller")) {
      scope.set(name, entry.second);
    } else if (macro.takes_kwargs) {
      extras.set(entry.first, entry.second);
    } else {
      fail("the macro '{}' takes no argument '{}'", macro.name.as_view(), excerpt(name));
    }
  }
  if (macro.takes_kwargs) scope.set("kwargs", Value(std::move(extras)));

  for (size_t i = 0; i < parameters.size(); ++i) {
    const auto& [name, fallback] = parameters[i];
    if (i < bound) {
      scope.set(name.as_view(), arguments.positional[i]);
    } else if (arguments.named.find(name) == nullptr) {
      scope.set(name.as_view(), fallback ? evaluate(*fallback, scope) : Value::undefined(name));
    }
  }
  Text result;
  execute(macro.body, scope, result);
  return Value(std::move(result));
}

}  // namespace reprise::jinja
