#include "tools/serve/answer_feed.h"

#include "tools/output.h"

namespace reprise::serve {
namespace {

class AnswerFeed {
 public:
  AnswerFeed(std::shared_ptr<Job> job, Question& question,
             const std::optional<Tokenizer>& tokenizer, Metrics& metrics)
      : job_(std::move(job)),
        tokenizer_(tokenizer),
        metrics_(metrics),
        parser_(std::move(question.form)),
        wants_scores_(question.wants_scores),
        next_{.choice = question.choice} {
    if (tokenizer) decoder_.emplace(*tokenizer);
    parser_.push(question.opening, opening_);
  }

  void note(const Generation& so_far) {
    if (so_far.tokens.empty()) {
      metrics_.prompt_tokens += next_.prompt_tokens = so_far.prompt_tokens;
      metrics_.cached_tokens += next_.cached_tokens = so_far.hit.position;
      return post();
    }
    ++metrics_.generated_tokens;
    metrics_.drafted_tokens +=
        so_far.drafted_tokens - std::exchange(drafted_tokens_, so_far.drafted_tokens);
    metrics_.accepted_tokens +=
        so_far.accepted_tokens - std::exchange(accepted_tokens_, so_far.accepted_tokens);
    if (parser_.is_thinking()) ++reasoning_tokens_;
    if (wants_scores_) scores_.push_back(so_far.tokens.back());
    if (so_far.tokens.size() > 1) return;
    metrics_.time_first_token(milliseconds_since(job_->arrival) / 1000);
    next_.prompt_scores = so_far.prompt_scores;
    next_.deltas = std::move(opening_);
  }

  bool push(TokenId token) {
    const bool goes_on = !decoder_ || parser_.push(decoder_->push(token), next_.deltas);
    // A score names its token, which may be part of a stop string.
    if (parser_.stops().withheld() == 0) next_.scores = std::exchange(scores_, {});
    if (!next_.deltas.empty() || !next_.scores.empty()) post();
    return goes_on;
  }

  void finish(Generation generation) {
    if (generation.finish_reason == FinishReason::kFailed) return job_->abandon(generation.error);
    if (decoder_) parser_.push(decoder_->finish(), next_.deltas);
    parser_.finish(generation.finish_reason == FinishReason::kLength, next_.deltas);
    for (size_t cut = parser_.stops().withheld(); cut > 0 && !scores_.empty(); scores_.pop_back()) {
      const size_t bytes = tokenizer_->token_bytes(scores_.back().chosen.token).size();
      if (bytes > cut) break;
      cut -= bytes;
    }
    next_.scores = std::move(scores_);
    if (generation.tokens.empty()) next_.prompt_scores = generation.prompt_scores;
    generation.prompt_scores = {};
    next_.cached_tokens = generation.hit.position;
    next_.ending = {std::move(generation), parser_.stops().found(), reasoning_tokens_};
    post();
  }

 private:
  void post() {
    job_->post(std::exchange(next_, {next_.choice, next_.prompt_tokens, next_.cached_tokens}));
  }

  std::shared_ptr<Job> job_;
  const std::optional<Tokenizer>& tokenizer_;
  Metrics& metrics_;
  std::optional<IncrementalDecoder> decoder_;
  AnswerParser parser_;
  bool wants_scores_;
  Deltas opening_;
  /// Those that have not been posted.
  std::vector<ScoredToken> scores_;
  int32_t reasoning_tokens_ = 0;
  int32_t drafted_tokens_ = 0;
  int32_t accepted_tokens_ = 0;
  Update next_;
};

}  // namespace

GenerationRequest feeding(std::shared_ptr<Job> job, Question question,
                          const std::optional<Tokenizer>& tokenizer, Metrics& metrics) {
  const auto feed = std::make_shared<AnswerFeed>(std::move(job), question, tokenizer, metrics);
  GenerationRequest request = std::move(question.generation);
  request.on_progress = [feed](const Generation& so_far) { feed->note(so_far); };
  request.on_token = [feed](TokenId token) { return feed->push(token); };
  request.on_finish = [feed](Generation generation) { feed->finish(std::move(generation)); };
  return request;
}

}  // namespace reprise::serve
