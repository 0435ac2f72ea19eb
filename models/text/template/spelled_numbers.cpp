#include "models/text/template/spelled_numbers.h"

#include <algorithm>

#include <nlohmann/json.hpp>

namespace reprise {
namespace {

/// Walks a value beside the text that it was parsed from. Both have their numbers in one order.
class Speller {
 public:
  explicit Speller(std::string_view json) : json_(json) {}

  enum class Place : uint8_t { kElsewhere, kMessages, kArguments };

  void walk(OrderedJson& value, Place place) {
    if (value.is_number()) {
      ++numbers_walked_;
      if (place == Place::kArguments) spell(value);
    } else if (value.is_array()) {
      for (OrderedJson& item : value) walk(item, place);
    } else if (value.is_object()) {
      for (auto& [key, item] : value.get_ref<OrderedJson::object_t&>()) {
        const bool has_arguments = place == Place::kMessages && item.is_object() &&
                                   (key == "arguments" || key == "input") && value.contains("name");
        walk(item, has_arguments ? Place::kArguments : place);
      }
    }
  }

 private:
  void spell(OrderedJson& number) {
    // An integer has one spelling, but for -0.
    if (!number.is_number_float() && (number.is_number_unsigned() || number != 0)) return;
    std::string_view spelling;
    for (; numbers_scanned_ < numbers_walked_; ++numbers_scanned_) spelling = next_number();
    // A key that the text has twice upsets the order.
    if (OrderedJson::parse(spelling, nullptr, false) == number)
      number = OrderedJson::binary(std::vector<uint8_t>(spelling.begin(), spelling.end()));
  }

  std::string_view next_number() {
    for (bool in_string = false; at_ < json_.size(); ++at_) {
      const char c = json_[at_];
      if (c == '"') {
        in_string = !in_string;
      } else if (in_string) {
        at_ += c == '\\' ? 1 : 0;
      } else if (c == '-' || (c >= '0' && c <= '9')) {
        const size_t begin = at_;
        at_ = std::min(json_.find_first_not_of("0123456789+-.eE", at_), json_.size());
        return json_.substr(begin, at_ - begin);
      }
    }
    return {};
  }

  std::string_view json_;
  size_t at_ = 0;
  size_t numbers_walked_ = 0;
  size_t numbers_scanned_ = 0;
};

bool has_spelling(const OrderedJson& value) {
  return value.is_structured() ? std::any_of(value.begin(), value.end(), has_spelling)
                               : value.is_binary();
}

void walk_body(Speller& speller, OrderedJson& body) {
  for (auto& [key, field] : body.get_ref<OrderedJson::object_t&>()) {
    speller.walk(field, key == "messages" ? Speller::Place::kMessages : Speller::Place::kElsewhere);
    if (key == "messages") break;
  }
}

}  // namespace

OrderedJson parse_arguments(std::string_view json) {
  OrderedJson arguments = parse_ordered_json(json, "arguments");
  Speller(json).walk(arguments, Speller::Place::kArguments);
  return arguments;
}

void keep_spelling_in_calls(OrderedJson& body, std::string_view json) {
  if (!body.contains("messages")) return;
  Speller speller(json);
  walk_body(speller, body);
}

void keep_spelling_in_batch_line(OrderedJson& line, std::string_view json) {
  Speller speller(json);
  for (auto& [key, field] : line.get_ref<OrderedJson::object_t&>()) {
    if (key == "body" && field.contains("messages")) return walk_body(speller, field);
    speller.walk(field, Speller::Place::kElsewhere);
  }
}

std::optional<std::string> spelling_of(const OrderedJson& value) {
  if (!value.is_binary()) return std::nullopt;
  return std::string(value.get_binary().begin(), value.get_binary().end());
}

std::string dump_spelled(const OrderedJson& value) {
  if (!has_spelling(value))
    return value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
  if (value.is_binary()) return *spelling_of(value);
  std::string json(1, value.is_object() ? '{' : '[');
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) json += ',';
    if (value.is_object()) json += dump_spelled(item.key()) + ':';
    json += dump_spelled(*item);
  }
  return json + (value.is_object() ? '}' : ']');
}

}  // namespace reprise
