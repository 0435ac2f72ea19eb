#include "tools/bench/routes.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <sstream>

#include <nlohmann/json.hpp>

#include "kernels/route/route.h"
#include "kernels/support/format.h"
#include "runtime/support/files.h"
#include "runtime/support/json.h"

namespace reprise {

void Routes::record(Device& device, Executor& executor, std::span<const TokenId> text) {
  Prefix slot;
  while (!text.empty()) {
    if (slot.length == executor.context()) slot = {};
    // The last layer runs only for the rows that are read, a slice at a time.
    const auto rows = static_cast<int32_t>(std::min<int64_t>(
        {std::ssize(text), executor.limits().slice, executor.context() - slot.length}));
    Run run{.parent = &slot, .tokens = text.first(rows), .slot = &slot};
    for (int32_t row = 0; row < rows; ++row) run.reads.push_back({.position = slot.length + row});
    std::vector<float> named(static_cast<size_t>(rows) * of_each_token());
    int32_t layer = 0;
    const auto note = [&](const Launch& launch) {
      const auto* route = launch.as<RouteArgs>();
      for (int32_t row = 0; route != nullptr && row < rows; ++row)
        device.download(&named[(row * layers + layer) * used], route->experts[row],
                        used * sizeof(float));
      if (route != nullptr) ++layer;
    };
    executor.step({&run, 1}, {.eager = true, .draws = false, .after_launch = note});
    taken.insert(taken.end(), named.begin(), named.end());
    text = text.subspan(rows);
  }
}

void Routes::read(const std::filesystem::path& path) {
  constexpr size_t kMaxBytes = 256 << 20;
  const auto is_layer = [&](const Json& list) {
    const auto is_expert = [&](const Json& item) {
      return item.is_number_unsigned() && item < experts;
    };
    return list.is_array() && std::all_of(list.begin(), list.end(), is_expert) &&
           std::ssize(list) == used && std::ssize(list.get<std::set<int32_t>>()) == used;
  };
  std::istringstream lines(read_text_file(path, kMaxBytes));
  int64_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    const std::string where = text("{}: line {}", path.string(), number);
    const Json token = parse_json(line, where);
    if (!token.is_array() || std::ssize(token) != layers ||
        !std::all_of(token.begin(), token.end(), is_layer)) {
      fail("{} must have {} lists, each of {} different experts from 0 to {}", where, layers, used,
           experts - 1);
    }
    for (const Json& list : token) taken.insert(taken.end(), list.begin(), list.end());
  }
  if (taken.empty()) fail("{} has no routes", path.string());
}

void Routes::write(const std::filesystem::path& path) const {
  std::string lines;
  for (int64_t token = 0; token < tokens(); ++token) {
    Json line = Json::array();
    for (int32_t layer = 0; layer < layers; ++layer)
      line.push_back(of(token).subspan(layer * used, used));
    lines += line.dump() + '\n';
  }
  replace_file(path, lines);
}

double Routes::hit_rate_by(std::span<const int64_t> ranks, int64_t room) const {
  std::set<int64_t> kept;
  std::map<int32_t, int64_t> last_ranks;
  size_t hits = 0;
  for (size_t i = 0; i < taken.size(); ++i) {
    const auto [last, is_first] = last_ranks.try_emplace(key_at(i), ranks[i]);
    if (!is_first) hits += kept.erase(std::exchange(last->second, ranks[i]));
    kept.insert(ranks[i]);
    if (std::ssize(kept) > room) kept.erase(kept.begin());
  }
  return static_cast<double>(hits) / static_cast<double>(taken.size());
}

double Routes::hit_rate_of_lru(int64_t room) const {
  std::vector<int64_t> times(taken.size());
  std::iota(times.begin(), times.end(), 0);
  return hit_rate_by(times, room);
}

double Routes::best_hit_rate(int64_t room) const {
  std::vector<int64_t> next_uses(static_cast<size_t>(layers) * experts);
  std::iota(next_uses.begin(), next_uses.end(), std::ssize(taken));
  std::vector<int64_t> ranks(taken.size());
  for (int64_t i = std::ssize(taken); i-- > 0;) ranks[i] = -std::exchange(next_uses[key_at(i)], i);
  return hit_rate_by(ranks, room);
}

double Routes::hit_rate_of_fixed_set(int64_t room) const {
  std::vector<double> uses(static_cast<size_t>(layers) * experts);
  for (size_t i = 0; i < taken.size(); ++i) ++uses[key_at(i)];
  std::ranges::sort(uses, std::greater());
  return std::reduce(uses.begin(), uses.begin() + std::min(room, std::ssize(uses))) /
         static_cast<double>(taken.size());
}

}  // namespace reprise
