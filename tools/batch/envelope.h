#pragma once

#include <nlohmann/json.hpp>

#include "runtime/support/json.h"

namespace reprise {

/// What a line of a batch has around its request, and so around its answer.
class Envelope {
 public:
  /// For a line that cannot be parsed.
  explicit Envelope(int64_t number) : number_(number) {}
  Envelope(int64_t number, const OrderedJson& line);

  int64_t number() const { return number_; }
  /// The line is one of OpenAI's batch files, with a `url` and a `body`.
  bool is_openai() const { return is_openai_; }
  /// For the ids in its answer.
  std::string id() const;

  /// These give the line to write.
  std::string around(OrderedJson answer) const;
  std::string around_refusal(const std::string& message) const;

 private:
  OrderedJson as_openai(int status, OrderedJson body) const;

  int64_t number_;
  bool is_openai_ = false;
  /// The line's `id` and `custom_id`.
  OrderedJson tags_ = OrderedJson::object();
};

}  // namespace reprise
