#pragma once

// A token is drawn as the largest of (logit − top logit) / temperature + noise among the tokens
// that the cuts keep, the lowest id among equals. Each term depends on one token alone.

#include <cmath>
#include <cstring>

#include "kernels/step/step_table.h"
#include "kernels/support/pinned_math.h"
#include "kernels/support/random.h"

namespace reprise {

REPRISE_ANYWHERE inline uint32_t bits_of(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof(bits));
  return bits;
}

/// One logit's term of its row's hash. Terms are added, so they may be taken in any order.
REPRISE_ANYWHERE inline uint64_t logit_hash(TokenId token, float logit) {
  return scramble((static_cast<uint64_t>(token) + 1) << 32 | bits_of(logit));
}

/// The result stays finite however large a penalty is.
REPRISE_ANYWHERE inline float penalised(float logit, const Sampling& sampling, SeenToken seen) {
  constexpr float kBound = 1e30F;
  const auto bounded = [](float value) { return fminf(fmaxf(value, -kBound), kBound); };
  const int32_t generated = seen.generated;
  if (generated == SeenToken::kBanned) return -2 * kBound;
  logit += seen.bias;
  if (generated == SeenToken::kAbsent) return bounded(logit);
  logit = logit > 0 ? logit / sampling.repetition_penalty : logit * sampling.repetition_penalty;
  if (generated == 0) return bounded(logit);
  const float repeats = bounded(sampling.frequency_penalty * static_cast<float>(generated));
  return bounded(bounded(logit) - (sampling.presence_penalty + repeats));
}

/// A token's weight against the top token's, which is 2^40. Sums of integers have no order, so
/// top-p keeps the most likely tokens until their masses reach `nucleus_mass` of the total.
REPRISE_ANYWHERE inline uint64_t token_mass(float scaled_logit) {
  return static_cast<uint64_t>(pinned::exp(scaled_logit) * 0x1p40F);
}

REPRISE_ANYWHERE inline uint64_t nucleus_mass(uint64_t total, float top_p) {
  const auto mass = static_cast<uint64_t>(static_cast<double>(total) * top_p);
  return mass < 1 ? 1 : (mass > total ? total : mass);
}

REPRISE_ANYWHERE inline bool passes_min_p(float scaled_logit, float min_p) {
  return min_p == 0 || pinned::exp(scaled_logit) >= min_p;
}

/// `position` is that of the row whose logits are sampled.
REPRISE_ANYWHERE inline uint64_t noise_stream(const Sampling& sampling, int32_t position) {
  return random_bits(sampling.seed, static_cast<uint64_t>(sampling.choice) << 32 |
                                        static_cast<uint32_t>(position));
}

/// Standard Gumbel noise. A large value comes from a small draw, where floats are dense, so that
/// rare tokens keep their odds.
REPRISE_ANYWHERE inline float gumbel_noise(uint64_t stream, TokenId token) {
  const float draw = (static_cast<float>(random_bits(stream, token) >> 16) + 0.5F) * 0x1p-48F;
  return -pinned::log(-pinned::log1p(-fminf(draw, 0x1.fffffep-1F)));
}

}  // namespace reprise
