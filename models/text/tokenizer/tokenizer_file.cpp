#include "models/text/tokenizer/tokenizer_file.h"

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/text/tokenizer/nfc.h"
#include "models/text/tokenizer/tokenizer_json.h"
#include "models/text/tokenizer/utf8.h"
#include "runtime/support/files.h"

namespace reprise::tokenization {
namespace {

constexpr size_t kMaxSteps = 16;

std::string show(const Json& value) {
  if (value.is_string()) return quoted_excerpt(value.get_ref<const std::string&>());
  return value.is_structured() ? text("an {}", value.type_name()) : value.dump();
}

/// A JSON value with its place in the file, for messages. One that is absent reads as null.
class Field {
 public:
  Field(const Json& value, std::string path) : value_(&value), path_(std::move(path)) {}

  Field operator[](const std::string& key) const {
    static const Json kNull;
    const auto member = object().find(key);
    return {member == object().end() ? kNull : member->second,
            path_.empty() ? key : path_ + "." + key};
  }
  std::vector<Field> items() const {
    std::vector<Field> all;
    for (size_t i = 0; exists() && i < array().size(); ++i) {
      all.emplace_back(array()[i], text("{}[{}]", path_, i));
    }
    return all;
  }

  bool exists() const { return !value_->is_null(); }
  const Json::object_t& object() const { return as<Json::object_t>("an object"); }
  const Json::array_t& array() const { return as<Json::array_t>("an array"); }
  const std::string& string() const { return as<Json::string_t>("a string"); }
  bool flag(bool fallback = false) const { return exists() ? as<bool>("true or false") : fallback; }
  int32_t id() const {
    if (!value_->is_number_unsigned() || value_->get<uint64_t>() >= kIdLimit) {
      expected(text("an id below {}", grouped(kIdLimit)));
    }
    return value_->get<int32_t>();
  }

  void require_absent_or(const Json& wanted) const {
    if (exists() && *value_ != wanted) unsupported(text("only {}", wanted.dump()));
  }
  [[noreturn]] void unsupported(std::string_view supported) const {
    fail("{} is {}, which is not supported ({})", path_, show(*value_), supported);
  }
  [[noreturn]] void expected(std::string_view wanted) const {
    fail("{} is {}; expected {}", path_.empty() ? "the top level" : path_,
         exists() ? show(*value_) : "missing", wanted);
  }

 private:
  template <typename Type>
  const Type& as(std::string_view wanted) const {
    const auto* typed = value_->get_ptr<const Type*>();
    if (typed == nullptr) expected(wanted);
    return *typed;
  }

  const Json* value_;
  std::string path_;
};

/// The steps of a stage, with every "Sequence" opened. `list_key` names a sequence's list.
std::vector<Field> steps_of(const Field& stage, const std::string& list_key) {
  if (!stage.exists()) return {};
  if (stage["type"].string() != "Sequence") return {stage};
  std::vector<Field> steps;
  for (const Field& item : stage[list_key].items()) {
    for (Field& step : steps_of(item, list_key)) steps.push_back(std::move(step));
    if (steps.size() > kMaxSteps) stage[list_key].expected(text("at most {} steps", kMaxSteps));
  }
  return steps;
}

bool read_normalizer(const Field& stage) {
  const std::vector<Field> steps = steps_of(stage, "normalizers");
  for (const Field& step : steps) step["type"].require_absent_or("NFC");
  return !steps.empty();
}

void read_split(const Field& step, PreTokenizer& pre_tokenizer) {
  using Keep = PreTokenizer::Keep;
  const std::string& behavior = step["behavior"].string();
  if (behavior != "Isolated" && behavior != "Removed") {
    step["behavior"].unsupported("only Isolated and Removed");
  }
  const Keep unremoved = step["invert"].flag() ? Keep::kMatches : Keep::kGaps;
  const Field literal = step["pattern"]["String"];
  pre_tokenizer.add_split(literal.exists() ? Pattern::literal(literal.string())
                                           : Pattern(step["pattern"]["Regex"].string()),
                          behavior == "Isolated" ? Keep::kAll : unremoved);
}

PreTokenizer read_pre_tokenizer(const Field& stage) {
  PreTokenizer pre_tokenizer;
  bool has_bytes = false;
  for (const Field& step : steps_of(stage, "pretokenizers")) {
    const std::string& type = step["type"].string();
    if (has_bytes) step["type"].unsupported("ByteLevel must be the last step");
    if (type == "Split") {
      read_split(step, pre_tokenizer);
    } else if (type == "Digits") {
      pre_tokenizer.add_digits(step["individual_digits"].flag());
    } else if (type == "ByteLevel") {
      pre_tokenizer.add_byte_level(step["add_prefix_space"].flag(true),
                                   step["use_regex"].flag(true));
      has_bytes = true;
    } else {
      step["type"].unsupported("only Split, Digits and ByteLevel");
    }
  }
  if (!has_bytes) fail("pre_tokenizer has no ByteLevel step; only byte-level BPE is supported");
  return pre_tokenizer;
}

Merges read_merges(const ModelTables& tables, const Vocabulary& vocabulary) {
  std::vector<Merges::Rule> rules;
  rules.reserve(tables.merges.size());
  for (size_t i = 0; i < tables.merges.size(); ++i) {
    const auto id_of = [&](std::string_view spelling) {
      const int32_t id = spelling.empty() ? kNone : vocabulary.find(spelling);
      if (id == kNone) {
        fail("model.merges[{}] needs the token {}, which model.vocab lacks", i,
             quoted_excerpt(spelling));
      }
      return id;
    };
    const auto& [left, right] = tables.merges[i];
    rules.push_back({id_of(left), id_of(right), id_of(left + right)});
  }
  return Merges(std::move(rules));
}

void read_model(const Field& model, const ModelTables& tables, TokenizerFile& file) {
  model["dropout"].require_absent_or(0);
  model["continuing_subword_prefix"].require_absent_or("");
  model["end_of_word_suffix"].require_absent_or("");
  model["byte_fallback"].require_absent_or(false);

  // Both are empty here, but have to be present.
  model["vocab"].object();
  model["merges"].array();
  if (tables.vocab.empty()) fail("model.vocab is empty");
  file.vocabulary = Vocabulary(tables.vocab.size());
  for (const auto& [spelling, id] : tables.vocab) file.vocabulary.add_spelled(id, spelling);
  find_byte_ids(file);
  if (model["unk_token"].exists() && std::ranges::count(file.byte_ids, kNone) > 0) {
    file.unknown_id = file.vocabulary.find(model["unk_token"].string());
    if (file.unknown_id == kNone) model["unk_token"].expected("a token of model.vocab");
  }
  file.fuse_unknown = model["fuse_unk"].flag();
  file.ignore_merges = model["ignore_merges"].flag();
  file.merges = read_merges(tables, file.vocabulary);
}

// `tokenizers` ignores the ids written here and numbers new tokens from `next_id` on. Where the two
// disagree, nothing says which the model was trained with.
void read_added_tokens(const Field& list, int32_t next_id, TokenizerFile& file) {
  for (const Field& entry : list.items()) {
    const std::string& content = entry["content"].string();
    if (content.empty() || content.size() > kMaxAddedTokenBytes) {
      entry["content"].expected(text("1 to {} bytes", grouped(kMaxAddedTokenBytes)));
    }
    if (file.added_ids.contains(content)) entry["content"].expected("a token not yet listed");
    const AddedToken token{entry["id"].id(), entry["special"].flag(), entry["single_word"].flag(),
                           entry["lstrip"].flag(), entry["rstrip"].flag()};
    const bool normalized = entry["normalized"].flag(!token.special);
    const std::string sought = normalized && file.nfc ? NfcText(content).text() : content;
    const int32_t known_id = file.vocabulary.find(content);
    if (known_id == kNone) {
      if (token.id != next_id) entry["id"].expected(text("the next free id, {}", next_id));
      file.vocabulary.add_literal(next_id++, sought);
    } else if (token.id != known_id) {
      entry["id"].expected(text("{}, as in model.vocab", known_id));
    }
    file.added_ids.emplace(content, token.id);
    if (token.special) file.special_ids.insert(token.id);
    (normalized ? file.normalized_tokens : file.raw_tokens).add(sought, token);
  }
}

void read_template(const Field& step, TokenizerFile& file) {
  int sequences = 0;
  for (const Field& piece : step["single"].items()) {
    if (piece["Sequence"].exists()) {
      piece["Sequence"]["id"].require_absent_or("A");
      ++sequences;
      continue;
    }
    const std::string& name = piece["SpecialToken"]["id"].string();
    const Field special = step["special_tokens"];
    if (!special.object().contains(name)) {
      piece["SpecialToken"]["id"].expected("a name from special_tokens");
    }
    const Field ids(special.object().at(name),
                    "post_processor.special_tokens." + quoted_excerpt(name));
    for (const Field& id : ids["ids"].items()) {
      if (file.vocabulary.bytes(id.id()).empty()) id.expected("the id of a token");
      (sequences == 0 ? file.leading_ids : file.trailing_ids).push_back(id.id());
    }
  }
  if (sequences != 1) step["single"].expected("a template that holds the text once");
}

void read_post_processor(const Field& stage, TokenizerFile& file) {
  bool has_template = false;
  for (const Field& step : steps_of(stage, "processors")) {
    const std::string& type = step["type"].string();
    if (type == "ByteLevel") continue;  // It moves offsets only.
    if (type != "TemplateProcessing" || std::exchange(has_template, true)) {
      step["type"].unsupported("only ByteLevel and one TemplateProcessing");
    }
    read_template(step, file);
  }
}

// "truncation" and "padding" are left alone: they record the last call before the file was saved,
// and transformers resets them for each call.
TokenizerFile read_file(const Field& root, const ModelTables& tables) {
  TokenizerFile file;
  root["model"]["type"].require_absent_or("BPE");
  file.nfc = read_normalizer(root["normalizer"]);
  file.pre_tokenizer = read_pre_tokenizer(root["pre_tokenizer"]);
  for (const Field& step : steps_of(root["decoder"], "decoders"))
    step["type"].require_absent_or("ByteLevel");
  read_model(root["model"], tables, file);
  read_added_tokens(root["added_tokens"], static_cast<int32_t>(tables.vocab.size()), file);
  read_post_processor(root["post_processor"], file);
  return file;
}

}  // namespace

void find_byte_ids(TokenizerFile& file) {
  for (size_t byte = 0; byte < file.byte_ids.size(); ++byte) {
    file.byte_ids[byte] = file.vocabulary.find(spell(std::string(1, static_cast<char>(byte))));
  }
}

TokenizerFile parse_tokenizer_file(std::string_view json, std::string_view origin) {
  ModelTables tables;
  const Json root = parse_tokenizer_json(without_byte_order_mark(json), origin, tables);
  try {
    return read_file(Field(root, ""), tables);
  } catch (const Error& error) {
    fail("{}: {}", origin, error.what());
  }
}

}  // namespace reprise::tokenization
