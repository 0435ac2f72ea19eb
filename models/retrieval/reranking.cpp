#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "kernels/support/pinned_math.h"
#include "models/retrieval/retrieval.h"

namespace reprise {
namespace {

struct RerankQuestion {
  /// Empty for the model's own.
  std::string instruction;
  std::string query;
};

bool template_has_rerank_roles(const ModelText& model) {
  const auto names = [&](const char* role) {
    const std::string_view source = model.chat_template().source();
    return source.find(text("\"{}\"", role)) != std::string_view::npos ||
           source.find(text("'{}'", role)) != std::string_view::npos;
  };
  return model.chat_template().available() && names("query") && names("document");
}

ChatText through_template(const RerankQuestion& question, const std::string& document,
                          const ModelText& model) {
  OrderedJson messages = OrderedJson::array();
  if (!question.instruction.empty())
    messages.push_back({{"role", "system"}, {"content", question.instruction}});
  messages.push_back({{"role", "query"}, {"content", question.query}});
  messages.push_back({{"role", "document"}, {"content", document}});
  return model.render(std::move(messages), {});
}

/// The words that Qwen3-Reranker was trained on, which its first files and its GGUF files lack.
ChatText in_qwens_words(const RerankQuestion& question, const std::string& document) {
  ChatText chat{
      "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query "
      "and the Instruct provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n"
      "<|im_start|>user\n"};
  const size_t start = chat.text.size();
  chat.text +=
      text("<Instruct>: {}\n<Query>: {}\n<Document>: {}",
           question.instruction.empty()
               ? "Given a web search query, retrieve relevant passages that answer the query"
               : question.instruction,
           question.query, document);
  chat.plain = {{start, chat.text.size()}};
  chat.text += "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";
  return chat;
}

PlanResult verdict_of(const RetrievalModel& model) {
  if (!model.declared.classifier.empty()) return {.kind = PlanResult::Kind::kHidden};
  const Tokenizer& tokenizer = model.text.require_tokenizer();
  if (const auto& declared = model.declared.yes_and_no)
    return {.kind = PlanResult::Kind::kLabels, .labels = {declared->first, declared->second}};
  const std::optional<TokenId> yes = tokenizer.find("yes");
  const std::optional<TokenId> no = tokenizer.find("no");
  if (!yes || !no) fail("this is no reranker: its tokenizer lacks the tokens yes and no");
  return {.kind = PlanResult::Kind::kLabels, .labels = {*yes, *no}};
}

double relevance_of(std::span<const float> values, std::span<const float> classifier) {
  double log_odds = classifier.empty() ? double{values[0]} - values[1] : 0;
  for (size_t i = 0; i < classifier.size(); ++i) log_odds += double{classifier[i]} * values[i];
  return 1 / (1 + pinned::exp(-log_odds));
}

std::vector<std::string> read_documents(const JsonFields& body) {
  std::vector<std::string> documents;
  for (const OrderedJson& entry : body.list("documents")) {
    const OrderedJson& words = entry.contains("text") ? entry["text"] : entry;
    if (!words.is_string()) {
      refuse_value(text("documents[{}]", documents.size()), entry,
                   "it must be text, or an object with text");
    }
    documents.push_back(words.get<std::string>());
  }
  if (documents.empty()) body.refuse("documents", "it must be a list of texts");
  return documents;
}

}  // namespace

ScoringCall read_reranking(const OrderedJson& body, const RetrievalModel& model) {
  const JsonFields fields(body, "");
  const RetrievalDeclaration& declared = model.declared;
  if (declared.embeds) fail("this is an embedding model, and no reranker");
  const bool has_roles = template_has_rerank_roles(model.text);
  if (!has_roles && !model.text.require_tokenizer().find("<|im_start|>"))
    fail("this is no reranker: its chat template has no roles query and document");
  const RerankQuestion question{
      fields.string("instruction", declared.default_prompt.empty()
                                       ? ""
                                       : declared.prompts.at(declared.default_prompt)),
      fields.string("query")};
  std::vector<std::string> documents = read_documents(fields);
  // vLLM takes 0 for all.
  const int64_t top_n = fields.integer("top_n", 0, INT32_MAX, 0);

  const auto tokens_of_pair = [&](size_t index) {
    return model.text
        .encode_chat(has_roles ? through_template(question, documents[index], model.text)
                               : in_qwens_words(question, documents[index]))
        .tokens;
  };
  BoundPlan bound =
      plan_of_sequences(fields, model.text, documents.size(), tokens_of_pair, verdict_of(model));
  if (!fields.flag("return_documents", true)) documents.clear();
  auto word = [top_n, &declared, texts = std::move(documents),
               name = fields.string("model", model.name)](const PlanOutcome& outcome) {
    std::vector<std::pair<double, size_t>> ranking;
    ranking.reserve(outcome.results.size());
    for (const ResultValues& result : outcome.results)
      ranking.emplace_back(relevance_of(result.values, declared.classifier), ranking.size());
    std::ranges::stable_sort(ranking, std::greater(), [](const auto& each) { return each.first; });
    if (top_n > 0 && top_n < std::ssize(ranking)) ranking.resize(top_n);
    OrderedJson results = OrderedJson::array();
    for (const auto& [relevance, index] : ranking) {
      results.push_back({{"index", index}, {"relevance_score", relevance}});
      if (!texts.empty()) results.back()["document"] = {{"text", texts[index]}};
    }
    return OrderedJson{
        {"model", name}, {"results", std::move(results)}, {"usage", retrieval_usage(outcome)}};
  };
  return {std::move(bound), std::move(word)};
}

}  // namespace reprise
