#include "models/builders/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <nlohmann/json.hpp>

#include "kernels/support/pinned_math.h"
#include "runtime/program/limits.h"

namespace reprise {
namespace {

constexpr auto kPositions = static_cast<int64_t>(program_limits::kPositions);
constexpr double kLargest = 1e12;
constexpr double kSmallest = 1e-6;
constexpr double kTurn = 2 * std::numbers::pi;

// Each scaling slows a pair down by `factor` to some degree: 0 is not at all, and 1 fully.
struct Scaling {
  const JsonFields& options;
  double base;
  int32_t pairs;
  double trained_positions;

  double llama3_degree(double frequency) const {
    const double low = options.number("low_freq_factor", kSmallest, kLargest);
    const double high = options.number("high_freq_factor", low + kSmallest, kLargest);
    return (high - trained_positions * frequency / kTurn) / (high - low);
  }

  double yarn_degree(int32_t pair) const {
    const auto pair_that_turns = [&](double turns) {
      return pairs * pinned::log(trained_positions / (turns * kTurn)) / pinned::log(base);
    };
    double first = pair_that_turns(options.number("beta_fast", kSmallest, kLargest, 32));
    double last = pair_that_turns(options.number("beta_slow", kSmallest, kLargest, 1));
    if (options.flag("truncate", true)) {
      first = std::floor(first);
      last = std::ceil(last);
    }
    first = std::max(first, 0.0);
    last = std::min(last, 2.0 * pairs - 1);
    return (pair - first) / (last == first ? 0.001 : last - first);
  }

  double yarn_scale(double factor) const {
    const auto growth = [&](double rate) { return 1 + 0.1 * rate * pinned::log(factor); };
    const double rate = options.number("mscale", 0, kLargest, 0);
    const double rate_of_all = options.number("mscale_all_dim", 0, kLargest, 0);
    const double derived =
        rate != 0 && rate_of_all != 0 ? growth(rate) / growth(rate_of_all) : growth(1);
    return options.number("attention_factor", kSmallest, kLargest, derived);
  }
};

/// A GGUF file has Llama 3's scaling worked out for each pair.
void divide_frequencies(const JsonFields& options, std::vector<float>& frequencies) {
  const char* const kName = "frequency_divisors";
  if (!options.has(kName)) return;
  const std::span<const OrderedJson> divisors = options.list(kName);
  const auto is_divisor = [](const OrderedJson& value) {
    return value.is_number() && value.get<double>() >= kSmallest && value.get<double>() <= kLargest;
  };
  if (divisors.size() != frequencies.size() || !std::ranges::all_of(divisors, is_divisor))
    options.refuse(kName, "it must have a positive number for each rotated pair");
  for (size_t i = 0; i < divisors.size(); ++i) frequencies[i] /= divisors[i].get<float>();
}

}  // namespace

Rope read_rope(const JsonFields& config, int32_t head_size, std::optional<double> rotated_share) {
  const JsonFields options =
      config.object(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  for (const char* layer_type : {"full_attention", "linear_attention"}) {
    if (options.has(layer_type)) options.refuse(layer_type, "RoPE by layer type is not supported");
  }
  // Older files keep these beside the sizes.
  const auto holder = [&](const char* name) { return options.has(name) ? options : config; };
  const char* const kShare = "partial_rotary_factor";
  const double share = holder(kShare).number(kShare, 2.0 / head_size, 1, rotated_share.value_or(1));
  const auto rotated = static_cast<int32_t>(head_size * share);
  if ((!rotated_share && share != 1) || rotated % 2 != 0) {
    holder(kShare).refuse(kShare, "this architecture cannot rotate that share of a head");
  }
  const char* const type_name = options.has("rope_type") ? "rope_type" : "type";
  const std::string type = options.string(type_name, "default");
  if (type != "default" && type != "linear" && type != "llama3" && type != "yarn") {
    options.refuse(type_name, "the supported types are default, linear, llama3 and yarn");
  }

  const char* const kTrained = "original_max_position_embeddings";
  auto positions = static_cast<double>(config.integer("max_position_embeddings", 1, kPositions));
  const Scaling scaling{options, holder("rope_theta").number("rope_theta", 2, kLargest, 10000),
                        rotated / 2, holder(kTrained).number(kTrained, 1, kPositions, positions)};
  const double factor = type == "default" ? 1 : options.number("factor", 1, kLargest);
  Rope rope;
  for (int32_t pair = 0; pair < scaling.pairs; ++pair) {
    const double frequency = pinned::pow(scaling.base, -static_cast<double>(pair) / scaling.pairs);
    double degree = 1;
    if (type == "llama3") degree = std::clamp(scaling.llama3_degree(frequency), 0.0, 1.0);
    if (type == "yarn") degree = std::clamp(scaling.yarn_degree(pair), 0.0, 1.0);
    rope.frequencies.push_back(static_cast<float>(frequency * (1 - degree + degree / factor)));
  }
  divide_frequencies(options, rope.frequencies);
  if (type == "yarn") {
    rope.scale = static_cast<float>(scaling.yarn_scale(factor));
    positions = std::clamp<double>(factor * scaling.trained_positions, positions, kPositions);
  }
  rope.max_positions = static_cast<int32_t>(positions);
  return rope;
}

}  // namespace reprise
