#pragma once

// What a line of a batch can ask for. Each function submits it, or throws its refusal.

#include <functional>
#include <set>

#include <nlohmann/json.hpp>

#include "models/session/text_session.h"

namespace reprise {

/// A line under way. It advances as the session steps.
struct LineJob {
  std::function<bool()> has_ended;
  /// It is called once, at the end. Throws the error of a request that has failed.
  std::function<OrderedJson()> answer;
};

class LineJobs {
 public:
  /// `defaults` stand in for the fields that a request to generate lacks.
  LineJobs(TextSession& model, std::string name, OrderedJson defaults = OrderedJson::object())
      : model_(model), name_(std::move(name)), defaults_(std::move(defaults)) {}

  TextSession& model() const { return model_; }
  const OrderedJson& defaults() const { return defaults_; }

  /// Reads a body of `reprise run`, and logs its warnings.
  TextRequest read_generation(OrderedJson body);
  LineJob generate(OrderedJson body);
  LineJob score(const OrderedJson& body, bool shares = true) const;
  /// A body for one of the server's routes. `id` takes the place of the ids that a server draws.
  LineJob call_route(const std::string& url, OrderedJson body, const std::string& id);

 private:
  void add_defaults(OrderedJson& body, const char* max_tokens = "max_tokens") const;
  void log_warnings(const TextRequest& request);
  LineJob submit(ScoringCall call, bool uses_cache) const;

  TextSession& model_;
  std::string name_;
  OrderedJson defaults_;
  /// Each code is logged once, since a file may give it on every line.
  std::set<std::string> logged_warnings_;
};

}  // namespace reprise
