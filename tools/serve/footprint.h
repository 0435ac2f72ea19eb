#pragma once

// Upper estimates, in bytes, of what a request holds once it has been read. Reading has its own
// meter. tests/tools/serve/test_bounds.py compares both with the memory that is really taken.

#include <cstddef>
#include <cstdint>

#include "models/requests/answer_feed.h"
#include "runtime/plan/bound_plan.h"
#include "tools/serve/api/api.h"

namespace reprise::serve::footprint {

/// Any request with a body: its buffers, its thread's stack, and its events until they are sent.
inline constexpr size_t kRequest = 128 << 10;

/// A call before its first token, if at most `parallel` of its answers run at once.
size_t of_call(const ApiCall& call, const OrderedJson& body, const ServedModel& model,
               int32_t parallel);
/// A token of an answer, until the reply has been sent.
size_t of_token(const ScoredToken& token);
/// An update while it waits for its connection's thread.
size_t of_update(const AnswerUpdate& update);
/// An update's log-probabilities, as JSON and then as text.
size_t of_wording(const AnswerUpdate& update);
/// A plan, its results and their answer.
size_t of_plan(const LoweredPlan& plan, int32_t hidden_width);
/// What an answer repeats of its request, until it has been sent.
size_t of_captions(std::span<const Caption> captions);
/// The files or pixels that a request keeps until it ends.
size_t of_images(std::span<const PlacedImage> images);

}  // namespace reprise::serve::footprint
