#pragma once

namespace reprise {

/// A rate that follows its recent measurements. It is 0 before the first.
struct Rate {
  void note(double amount, double elapsed) {
    constexpr double kKept = 0.75;
    total = total * kKept + amount;
    seconds = seconds * kKept + elapsed;
  }
  double per_second() const { return seconds > 0 ? total / seconds : 0; }
  /// It is 0 while the rate is unknown.
  double seconds_for(double amount) const { return total > 0 ? amount * seconds / total : 0; }
  /// Only its use measures a store, so one slow moment must not rule it out for ever.
  void relax() { total *= 1.05; }

  double total = 0;
  double seconds = 0;
};

}  // namespace reprise
