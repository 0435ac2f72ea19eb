#pragma once

// Every engine and cache option, under its neutral name. The command line and the library both set
// them through this table, so neither can lack one.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "models/loading/engine_options.h"

namespace reprise {

struct EngineOption {
  struct Flag {
    void (*set)(EngineOptions& options, bool is_given);
  };
  struct Integer {
    int64_t least;
    int64_t most;
    void (*set)(EngineOptions& options, int64_t value);
  };
  struct Text {
    /// Throws for a value that it does not know.
    void (*set)(EngineOptions& options, const std::string& value);
    /// If there are any, the value must be one of them.
    std::vector<std::string> choices;
    /// Each value adds to those before it.
    bool is_list = false;
  };

  /// As messages have it: "step_rows". Its flag is --step-rows.
  const char* name;
  const char* help;
  std::variant<Flag, Integer, Text> value;
  /// An earlier option without which this one means nothing, or null.
  const char* needs = nullptr;
};

std::span<const EngineOption> engine_option_table();

/// Refuses a name that the table lacks.
const EngineOption& engine_option_named(std::string_view name);

/// Sets an option from its value as text: a decimal integer, "true" or "false" for a flag, or the
/// text itself. A refusal names the option, and changes nothing.
void set_option(EngineOptions& options, const EngineOption& option, const std::string& value);

}  // namespace reprise
