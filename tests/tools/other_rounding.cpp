// Preloaded, it stands for a toolchain that computes other last bits from the same program.

#include <cfenv>

namespace {

// Every thread inherits the mode.
[[gnu::constructor]] void round_upward() { std::fesetround(FE_UPWARD); }

}  // namespace
