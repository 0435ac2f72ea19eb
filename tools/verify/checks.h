#pragma once

// The ways to read one sequence, which must all give the logits of its cold run.

#include "tools/verify/probe.h"

namespace reprise::checks {

/// The cold runs, with empty logits at the positions that the checks compare.
ColdRun short_sequence(int32_t vocabulary);
ColdRun long_sequence(int32_t vocabulary);

// These take the short sequence.
/// `broken` names a part of each hand-off to take from another sequence, or is empty.
void splits(Probe& probe, std::string_view broken);
void checkpoints(Probe& probe);
void decoding(Probe& probe);
void in_steps_of(Probe& probe, int32_t rows);
void neighbours(Probe& probe);
void thread_counts(Probe& probe, int32_t usual);
void eager_launches(Probe& probe);
void children(Probe& probe);
void stepping_back(Probe& probe);

/// The short sequence with images, so that the usual cuts fall before, inside and after one.
ColdRun sequence_with_images(const Program& tower, int32_t vocabulary);

void past_4096(Probe& probe);

/// Sparse attention starts to leave keys out just past its budget. These two go that far beyond it.
inline constexpr int32_t kAroundBudget = 80;
ColdRun sequence_past(int32_t budget, int32_t vocabulary);
void across(Probe& probe, int32_t budget);

}  // namespace reprise::checks
