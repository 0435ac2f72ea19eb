#include <cmath>

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "models/requests/base64.h"
#include "models/requests/json_output.h"
#include "models/retrieval/retrieval.h"

namespace reprise {
namespace {

std::string embedding_prompt(const JsonFields& body, const RetrievalDeclaration& declared) {
  const std::string name = body.string("prompt_name", declared.default_prompt);
  if (name.empty()) return "";
  if (const auto found = declared.prompts.find(name); found != declared.prompts.end())
    return found->second;
  std::string known;
  for (const auto& prompt : declared.prompts) known += " " + printable(prompt.first);
  body.refuse("prompt_name", known.empty() ? "the model has no prompts" : "the model has" + known);
}

void normalise(std::span<float> vector) {
  constexpr double kLeastLength = 1e-12;
  double squares = 0;
  for (const double value : vector) squares += value * value;
  const double length = std::max(std::sqrt(squares), kLeastLength);
  for (float& value : vector) value = static_cast<float>(value / length);
}

OrderedJson vector_json(std::span<const float> vector, bool is_base64) {
  if (is_base64)
    return to_base64({reinterpret_cast<const char*>(vector.data()), vector.size_bytes()});
  OrderedJson list = OrderedJson::array();
  for (const float value : vector) list.push_back(shortest(value));
  return list;
}

}  // namespace

ScoringCall read_embeddings(const OrderedJson& body, const RetrievalModel& model) {
  const JsonFields fields(body, "");
  if (!model.declared.embeds) {
    fail(
        "this is no embedding model: it declares no pooling, in modules.json or as a GGUF file's "
        "pooling_type");
  }
  const OrderedJson* input = fields.find("input");
  if (input == nullptr || !(input->is_string() || input->is_array()) || input->empty())
    fields.refuse("input", "it must be text, token ids, or a list of either");
  const bool is_one = input->is_string() || input->front().is_number();
  const std::span<const OrderedJson> texts = is_one ? std::span(input, 1) : fields.list("input");
  const std::string format = fields.string("encoding_format", "float");
  if (format != "float" && format != "base64")
    fields.refuse("encoding_format", "it must be float or base64");
  const int64_t dimensions =
      fields.integer("dimensions", 1, model.hidden_width, model.hidden_width);
  const std::string prompt = embedding_prompt(fields, model.declared);

  const auto tokens_of_text = [&](size_t index) {
    const OrderedJson& entry = texts[index];
    const std::string place = is_one ? "input" : text("input[{}]", index);
    if (entry.is_array() && !entry.empty()) return token_ids_of(entry, place);
    if (!entry.is_string() || entry.get_ref<const std::string&>().empty())
      refuse_value(place, entry, "it must be text or token ids, and not empty");
    const std::string whole = prompt + entry.get_ref<const std::string&>();
    return model.text.require_tokenizer().encode(
        whole, {.add_special_tokens = true, .plain_text = {{prompt.size(), whole.size()}}});
  };
  const auto word = [dimensions, is_base64 = format == "base64",
                     normalises = model.declared.normalises,
                     name = fields.string("model", model.name)](const PlanOutcome& outcome) {
    OrderedJson data = OrderedJson::array();
    for (const ResultValues& result : outcome.results) {
      std::vector vector(result.values.begin(), result.values.begin() + dimensions);
      if (normalises) normalise(vector);
      data.push_back({{"object", "embedding"},
                      {"index", data.size()},
                      {"embedding", vector_json(vector, is_base64)}});
    }
    return OrderedJson{{"object", "list"},
                       {"data", std::move(data)},
                       {"model", name},
                       {"usage", retrieval_usage(outcome)}};
  };
  return {plan_of_sequences(fields, model.text, texts.size(), tokens_of_text,
                            {.kind = PlanResult::Kind::kHidden}),
          word};
}

}  // namespace reprise
