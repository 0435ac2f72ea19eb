#include "runtime/scheduler/generation.h"

#include <cmath>

#include "kernels/step/step_plan.h"
#include "kernels/support/format.h"
#include "runtime/executor/step_runner.h"

namespace reprise {
namespace {

void check_prompt(const GenerationRequest& request, const StepRunner& runner) {
  const auto length = static_cast<int64_t>(request.prompt.size());
  const int32_t context = runner.context();
  if (length == 0) fail("the prompt is empty");
  if (length > context || (length == context && request.max_tokens > 0)) {
    throw Error(
        text("the prompt has {} tokens; ‹context› is {}{}", grouped(length), grouped(context),
             length == context ? ", which leaves no room for an answer" : ""),
        ErrorCode::kContextExceeded);
  }
  const int32_t vocabulary = runner.geometry().vocabulary;
  for (int64_t i = 0; i < length; ++i) {
    if (request.prompt[i] < 0 || request.prompt[i] >= vocabulary) {
      fail("token id {} at prompt[{}] is out of range; the vocabulary has {} entries",
           request.prompt[i], i, grouped(vocabulary));
    }
  }
}

void check_biases(std::span<const TokenBias> biases, int32_t vocabulary) {
  if (std::ssize(biases) > kMaxBiases)
    fail("logit_bias has {} entries; the limit is {}", biases.size(), grouped(kMaxBiases));
  for (const auto [token, bias] : biases) {
    if (token < 0 || token >= vocabulary) {
      fail("token id {} in logit_bias is out of range; the vocabulary has {} entries", token,
           grouped(vocabulary));
    }
    if (!std::isfinite(bias)) fail("the bias of token {} is not finite", token);
  }
}

void check_top_count(const char* name, int32_t count) {
  if (count < 0 || count > kMaxTopLogprobs) {
    fail("{} is {}; it must be from 0 to {}", name, count, kMaxTopLogprobs);
  }
}

}  // namespace

// A value that the runner refused would fail the whole step, and the request's neighbours with it.
void check_request(const GenerationRequest& request, const StepRunner& runner) {
  check_prompt(request, runner);
  check_images(request.images, std::ssize(request.prompt), runner.most_image_tokens(),
               runner.geometry().vocabulary);
  if (request.max_tokens < 0) fail("max_tokens is {}; it must be 0 or more", request.max_tokens);
  check_top_count("top_logprobs", request.top_logprobs);
  check_top_count("prompt_logprobs", request.prompt_logprobs.value_or(0));
  if (request.biases) check_biases(*request.biases, runner.geometry().vocabulary);
  StepPlan one_sample{.rows = {StepRow{}}, .outputs = {{.sampling = request.sampling}}};
  if (request.banned_token) one_sample.seen.push_back({*request.banned_token, 0});
  validate(one_sample, runner.limits(), runner.geometry().vocabulary);
}

}  // namespace reprise
