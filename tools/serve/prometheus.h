#pragma once

// Histograms, and the text format of Prometheus.

#include <atomic>
#include <span>
#include <string>
#include <vector>

namespace reprise::serve {

/// Any thread may add to it and read it, without a lock.
class Histogram {
 public:
  /// The bounds ascend, and outlive it.
  explicit Histogram(std::span<const double> bounds)
      : bounds_(bounds), counts_(bounds.size() + 1) {}

  void add(double value);

 private:
  friend class Exposition;

  std::span<const double> bounds_;
  /// One for each bound, and one for what passes them all.
  std::vector<std::atomic<int64_t>> counts_;
  std::atomic<double> sum_ = 0;
};

/// name="value", with the value escaped.
std::string label(std::string_view name, std::string_view value);

/// Writes families of metrics whose names start alike, and whose samples have some labels in
/// common.
class Exposition {
 public:
  Exposition(std::string prefix, std::string labels)
      : prefix_(std::move(prefix)), labels_(std::move(labels)) {}

  /// Begins a counter if the name ends in _total, and else a gauge.
  void declare(std::string_view name, const char* help);
  /// Of the latest family. Several labels have commas between them.
  void sample(const std::string& labels, double value) { write("", labels, value); }
  void single(std::string_view name, double value, const char* help);
  void histogram(std::string_view name, const Histogram& values, const char* help);

  std::string lines;

 private:
  void begin(std::string_view name, const char* type, const char* help);
  void write(std::string_view suffix, const std::string& labels, double value);

  std::string prefix_;
  std::string labels_;
  std::string family_;
};

}  // namespace reprise::serve
