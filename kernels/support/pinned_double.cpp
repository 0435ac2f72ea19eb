#include <boost/multiprecision/cpp_bin_float.hpp>

#include "kernels/support/pinned_math.h"

namespace reprise::pinned {

namespace precise = boost::multiprecision;
using Quad = precise::cpp_bin_float_quad;

double exp(double x) { return static_cast<double>(precise::exp(Quad(x))); }

double log(double x) { return static_cast<double>(precise::log(Quad(x))); }

double pow(double base, double exponent) {
  return static_cast<double>(precise::pow(Quad(base), Quad(exponent)));
}

}  // namespace reprise::pinned
