#include "models/text/tokenizer/tokenizer_json.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/text/tokenizer/utf8.h"

namespace reprise::tokenization {
namespace {

/// Takes the events of nlohmann's SAX parser. A method returns false to stop it.
class Reader {
 public:
  Reader(Json& root, ModelTables& tables, std::string_view origin)
      : root_(root), tables_(tables), origin_(origin) {}

  bool null() { return scalar(nullptr); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(int64_t value) { return scalar(value); }
  bool number_float(double value, const std::string& /*as_written*/) { return scalar(value); }
  static bool binary(Json::binary_t& /*never_in_text*/) { return false; }
  static bool parse_error(size_t /*offset*/, const std::string& /*token*/,
                          const Json::exception& /*error*/) {
    return false;
  }

  bool key(const std::string& name) {
    key_ = name;
    return true;
  }

  bool number_unsigned(uint64_t value) {
    if (place_ != Place::kVocab || value >= kIdLimit) return scalar(value);
    tables_.vocab.emplace_back(key_, static_cast<int32_t>(value));
    return true;
  }

  bool string(const std::string& value) {
    if (place_ == Place::kPair) {
      pair_.push_back(value);
    } else if (place_ == Place::kMerges && std::ranges::count(value, ' ') == 1) {
      // Older files write "a b" for ["a", "b"].
      const size_t space = value.find(' ');
      tables_.merges.emplace_back(value.substr(0, space), value.substr(space + 1));
    } else {
      add(value);
    }
    return true;
  }

  bool start_object(size_t /*size*/) { return open(Json::object(), "vocab", Place::kVocab); }
  bool end_object() { return close(); }

  bool start_array(size_t /*size*/) {
    if (place_ != Place::kMerges) return open(Json::array(), "merges", Place::kMerges);
    place_ = Place::kPair;
    pair_.clear();
    return true;
  }

  bool end_array() {
    if (place_ != Place::kPair) return close();
    if (pair_.size() != 2) refuse_merge();
    tables_.merges.emplace_back(std::move(pair_[0]), std::move(pair_[1]));
    place_ = Place::kMerges;
    return true;
  }

 private:
  enum class Place { kElsewhere, kVocab, kMerges, kPair };

  bool scalar(Json value) {
    add(std::move(value));
    return true;
  }

  bool open(Json container, std::string_view table_key, Place table) {
    const bool is_table = open_.size() == 2 && in_model_ && key_ == table_key;
    if (open_.size() == 1) in_model_ = key_ == "model" && container.is_object();
    open_.push_back(&add(std::move(container)));
    if (is_table) place_ = table;
    return open_.size() <= kMaxJsonDepth;
  }

  bool close() {
    open_.pop_back();
    place_ = Place::kElsewhere;
    return true;
  }

  // In a table, only a faulty entry gets here.
  Json& add(Json value) {
    if (place_ == Place::kVocab) {
      fail("{}: model.vocab.{} is {}; expected an id below {}", origin_, quoted_excerpt(key_),
           value.is_number() ? value.dump() : "no number", grouped(kIdLimit));
    }
    if (place_ != Place::kElsewhere) refuse_merge();
    Json& slot = open_.empty()              ? root_
                 : open_.back()->is_array() ? open_.back()->emplace_back()
                                            : (*open_.back())[key_];
    return slot = std::move(value);
  }

  [[noreturn]] void refuse_merge() const {
    fail("{}: model.merges[{}] is not a pair of tokens", origin_, tables_.merges.size());
  }

  Json& root_;
  ModelTables& tables_;
  std::string_view origin_;
  std::vector<Json*> open_;
  std::string key_;
  bool in_model_ = false;
  Place place_ = Place::kElsewhere;
  std::vector<std::string> pair_;
};

}  // namespace

Json parse_tokenizer_json(std::string_view json, std::string_view origin, ModelTables& tables) {
  Json root;
  Reader reader(root, tables, origin);
  if (Json::sax_parse(json, &reader)) return root;
  parse_json(json, origin);  // Says what is wrong, in the words used for every other file.
  fail("{}: not valid JSON", origin);
}

}  // namespace reprise::tokenization
