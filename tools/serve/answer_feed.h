#pragma once

#include "models/text/tokenizer/tokenizer.h"
#include "tools/serve/job.h"
#include "tools/serve/metrics.h"

namespace reprise::serve {

/// The question's request, with callbacks that parse its answer and post it to `job`. They run on
/// the engine's thread, so that a stop string ends an answer at the same token under any load.
/// Without a tokenizer the answer has no text.
GenerationRequest feeding(std::shared_ptr<Job> job, Question question,
                          const std::optional<Tokenizer>& tokenizer, Metrics& metrics);

}  // namespace reprise::serve
