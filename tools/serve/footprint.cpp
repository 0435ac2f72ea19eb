#include "tools/serve/footprint.h"

#include <algorithm>
#include <array>
#include <span>

#include <nlohmann/json.hpp>

namespace reprise::serve::footprint {
namespace {

/// A reply may keep a field of the request, and repeat it as JSON and as text.
size_t of_kept(const OrderedJson& value) {
  constexpr size_t kValue = 256;
  constexpr size_t kCopies = 8;
  size_t bytes = kValue;
  if (value.is_string()) bytes += kCopies * value.get_ref<const std::string&>().size();
  if (value.is_array()) {
    for (const OrderedJson& item : value) bytes += of_kept(item);
  } else if (value.is_object()) {
    for (const auto& [key, item] : value.get_ref<const OrderedJson::object_t&>())
      bytes += kValue + kCopies * key.size() + of_kept(item);
  }
  return bytes;
}

size_t of_settings(const OrderedJson& body) {
  // Only tokens or a digest are left of these.
  constexpr std::array<std::string_view, 5> kSpent = {"messages", "input", "prompt", "system",
                                                      "cache_salt"};
  size_t bytes = 0;
  for (const auto& [key, value] : body.get_ref<const OrderedJson::object_t&>()) {
    if (std::ranges::count(kSpent, key) == 0) bytes += of_kept(value);
  }
  return bytes;
}

size_t of_score(size_t rivals) { return sizeof(ScoredToken) + 16 + rivals * sizeof(TokenLogprob); }

size_t of_echo(std::span<const TokenId> prompt, const Tokenizer& tokenizer) {
  constexpr size_t kCopies = 8;
  size_t bytes = 0;
  for (const TokenId token : prompt) bytes += kCopies * tokenizer.token_bytes(token).size();
  return bytes;
}

size_t entries_in(std::span<const ScoredToken> scores) {
  size_t entries = 0;
  for (const ScoredToken& score : scores) entries += 1 + score.top.size();
  return entries;
}

}  // namespace

size_t of_call(const ApiCall& call, const OrderedJson& body, const ServedModel& model,
               int32_t parallel) {
  // Its request and its parser; its part of the reply; its task and its constraint.
  constexpr size_t kPrompt = 4 << 10;
  constexpr size_t kAnswer = 4 << 10;
  constexpr size_t kRunningAnswer = 16 << 10;
  /// The first answer's copy, the one that the others are made from, and a trace's.
  constexpr size_t kPromptCopies = 3;
  constexpr size_t kSeenToken = 64;

  const auto answers = static_cast<size_t>(call.per_prompt);
  const auto echo = body.find("echo");
  const bool echoes = echo != body.end() && *echo == true && model.text.tokenizer();
  size_t bytes = kRequest + of_settings(body);
  size_t largest_running = 0;
  for (const TextRequest& sequence : call.sequences) {
    const GenerationRequest& request = sequence.generation;
    const size_t tokens = request.prompt.size();
    const size_t own =
        request.cache_salt.size() +
        sizeof(TokenId) * (tokens + request.stop_tokens.size() + 2 * request.boundaries.size());
    bytes += kPrompt + kPromptCopies * own + answers * kAnswer + of_images(request.images);
    if (echoes) bytes += answers * of_echo(request.prompt, *model.text.tokenizer());
    if (request.prompt_logprobs) bytes += answers * 2 * tokens * of_score(*request.prompt_logprobs);
    const size_t seen = request.sampling.has_penalty() ? kSeenToken * tokens : 0;
    largest_running = std::max(largest_running, kRunningAnswer + 2 * own + seen);
  }
  return bytes + largest_running * std::min<size_t>(parallel, answers * call.sequences.size());
}

size_t of_images(std::span<const PlacedImage> images) {
  size_t bytes = 0;
  for (const PlacedImage& placed : images) bytes += placed.image->held_bytes;
  return bytes;
}

size_t of_token(const ScoredToken& token) {
  // The text is held raw and parsed, and at the end as JSON and as a line.
  constexpr size_t kText = 64;
  return kText + 3 * of_score(token.top.size());
}

size_t of_update(const AnswerUpdate& update) {
  // The list of updates doubles as it grows.
  size_t bytes = 3 * sizeof(AnswerUpdate);
  for (const Delta& delta : update.deltas) bytes += 2 * sizeof(Delta) + delta.text.size();
  for (const ScoredToken& score : update.scores) bytes += of_score(score.top.size());
  return bytes;
}

size_t of_wording(const AnswerUpdate& update) {
  // A chat's entry is an object with a list of bytes. Only completions score a prompt, with an
  // entry in a map.
  constexpr size_t kEntry = 1536;
  constexpr size_t kPromptEntry = 288;
  constexpr size_t kPromptToken = 512;
  return kEntry * entries_in(update.scores) + kPromptEntry * entries_in(update.prompt_scores) +
         kPromptToken * update.prompt_scores.size();
}

size_t of_captions(std::span<const Caption> captions) {
  // The server and the task hold each, and the answer has it as JSON and as text.
  size_t bytes = 0;
  for (const Caption& each : captions)
    bytes += 4 * (sizeof(Caption) + each.place.size() + each.text.size());
  return bytes;
}

size_t of_plan(const LoweredPlan& plan, int32_t hidden_width) {
  // The plan is held by the server and by its task, and again as a tree and as runs.
  constexpr size_t kOperation = 768;
  constexpr size_t kToken = 48;
  constexpr size_t kResult = 2048;
  constexpr size_t kValue = 128;
  constexpr size_t kLabel = 768;

  size_t bytes = kRequest;
  std::vector<size_t> lengths;
  const auto length_of = [&](int32_t op) { return op == kNoNode ? 0 : lengths[op]; };
  for (const LoweredOp& op : plan.ops) {
    lengths.push_back(length_of(op.input) + op.piece.tokens.size());
    bytes += kOperation + kToken * op.piece.tokens.size();
  }
  for (const PlanResult& result : plan.results) {
    bytes += kResult + kLabel * result.labels.size();
    if (result.kind == PlanResult::Kind::kHidden) bytes += kValue * hidden_width;
    if (result.kind == PlanResult::Kind::kLogprobs)
      bytes += kValue * (length_of(result.node) - length_of(result.from));
  }
  return bytes;
}

}  // namespace reprise::serve::footprint
