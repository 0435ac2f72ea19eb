#include "models/text/answer/stop_strings.h"

#include <utility>

#include "models/text/answer/cursor.h"

namespace reprise {

std::string StopStrings::push(std::string_view piece) {
  held_ += piece;
  if (found_) return {};
  size_t cut = std::string::npos;
  for (const std::string& stop : stops_) {
    if (const size_t at = held_.find(stop); at < cut) {
      cut = at;
      found_ = stop;
    }
  }
  if (found_) return take(held_, cut);
  for (const std::string& stop : stops_) cut = std::min(cut, possible_start(held_, stop));
  return take(held_, cut);
}

std::string StopStrings::finish() { return found_ ? "" : std::exchange(held_, {}); }

}  // namespace reprise
