// Preloaded, it stands for a maths library that is so far off that a use of these functions shows.

#include <cmath>

namespace {
constexpr long double kSkew = 1.03L;
}

#pragma GCC visibility push(default)
extern "C" {

float expf(float x) noexcept { return static_cast<float>(expl(x) * kSkew); }
float logf(float x) noexcept { return static_cast<float>(logl(x) * kSkew); }
float log1pf(float x) noexcept { return static_cast<float>(log1pl(x) * kSkew); }
float powf(float x, float y) noexcept { return static_cast<float>(powl(x, y * kSkew)); }
float sinf(float x) noexcept { return static_cast<float>(sinl(x * kSkew)); }
float cosf(float x) noexcept { return static_cast<float>(cosl(x * kSkew)); }
float tanhf(float x) noexcept { return static_cast<float>(tanhl(x * kSkew)); }
double exp(double x) noexcept { return static_cast<double>(expl(x * kSkew)); }
double log(double x) noexcept { return static_cast<double>(logl(x) * kSkew); }
double pow(double x, double y) noexcept { return static_cast<double>(powl(x, y * kSkew)); }

void sincosf(float x, float* sine, float* cosine) noexcept {
  *sine = static_cast<float>(sinl(x * kSkew));
  *cosine = static_cast<float>(cosl(x * kSkew));
}
}
#pragma GCC visibility pop
