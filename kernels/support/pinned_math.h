#pragma once

// The C library's functions differ in their last bit by release and by processor. So logits, draws
// and scores take these. In floats a host gets the released bits, which are glibc 2.36's on a
// processor with FMA, and a GPU those of the toolkit that built the program.

#include <cmath>

#include "kernels/support/bf16.h"

namespace reprise::pinned {

float host_exp(float x);
float host_log(float x);
float host_log1p(float x);

#ifdef __CUDA_ARCH__
__device__ inline float exp(float x) { return expf(x); }
__device__ inline float log(float x) { return logf(x); }
__device__ inline float log1p(float x) { return log1pf(x); }
#else
REPRISE_ANYWHERE inline float exp(float x) { return host_exp(x); }
REPRISE_ANYWHERE inline float log(float x) { return host_log(x); }
/// log(1 + x), for x above -1.
REPRISE_ANYWHERE inline float log1p(float x) { return host_log1p(x); }
#endif

struct SineAndCosine {
  float sine;
  float cosine;
};

SineAndCosine sin_cos(float angle);

/// These are worked out in more digits and then rounded, which takes microseconds.
double exp(double x);
double log(double x);
double pow(double base, double exponent);

}  // namespace reprise::pinned
