#pragma once

// Each command's options. `execute` returns the exit status, or throws an Error.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "models/loading/engine_options.h"
#include "models/text/request_defaults.h"

namespace reprise {

struct RunCommand {
  EngineOptions engine;
  std::optional<std::string> prompt;
  /// Unlike `prompt`, it follows what is piped in, and its answer's reasoning is set apart.
  std::optional<std::string> message;
  bool shows_thinking = false;
  std::optional<std::string> requests;
  std::filesystem::path output;
  std::vector<std::filesystem::path> plans;
  std::optional<std::string> system;
  /// Continues the prompt as it stands, without the chat template.
  bool raw = false;
  std::vector<std::filesystem::path> images;
  std::optional<std::string> adapter;
  std::filesystem::path dump_plans;
  // Defaults for the request fields of the same names.
  std::optional<int32_t> max_tokens;
  std::optional<double> temperature;
  std::optional<int32_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<int64_t> seed;
  std::optional<bool> thinks;
};

struct ScoreCommand {
  EngineOptions engine;
  std::string requests;
  std::filesystem::path output;
  std::vector<std::filesystem::path> plans;
  /// A linear head for hidden states.
  std::filesystem::path head;
  bool no_share = false;
  std::filesystem::path dump_plans;
};

struct ServeCommand {
  EngineOptions engine{.parallel = 0};
  std::string host = "127.0.0.1";
  int32_t port = 8000;
  std::string api_key;
  /// Beside those of this machine. "*" allows any.
  std::vector<std::string> allowed_origins;
  std::vector<std::string> allowed_hosts;
  RequestDefaults defaults;
  /// What /v1/models calls the model.
  std::string name;
  std::vector<std::filesystem::path> plans;
  std::filesystem::path head;
  int32_t max_body_mib = 32;
  int32_t max_connections = 1024;
  int32_t max_queue = 256;
  int32_t request_memory_mib = 1024;
  int32_t idle_seconds = 120;
  int32_t keep_alive_ms = 5000;
  int32_t grace_seconds = 25;
  int32_t stall_seconds = 120;
  /// text or json.
  std::string log_format = "text";
  /// A trace for `simulate`, and the key of its hashes.
  std::filesystem::path record;
  std::string record_key;
  /// A ZeroMQ address to publish them at.
  std::string kv_events;
  std::filesystem::path dump_plans;
};

struct InspectCommand {
  EngineOptions engine;
  std::vector<std::filesystem::path> plans;
  int32_t hole_tokens = 256;
  bool json = false;
  bool dot = false;
};

struct TokenizeCommand {
  EngineOptions engine;
  /// Reads ids and prints their text.
  bool decode = false;
};

struct CompileCommand {
  EngineOptions engine;
  std::filesystem::path output;
  std::vector<std::filesystem::path> plans;
  /// A stage to stop after, giving IR.
  std::string emit;
  bool unfused = false;
};

struct VerifyCommand {
  EngineOptions engine;
  /// The part of each hand-off to take from another sequence: state, chunk, conv or kv.
  std::string break_handoff;
};

struct CacheCommand {
  /// ls, verify, prune or clear.
  std::string action;
  CacheOptions cache;
  bool json = false;
};

struct BenchCommand {
  EngineOptions engine;
  std::string name;
  /// Prompt lengths.
  std::vector<int32_t> tokens;
  std::vector<int32_t> candidates;
  int32_t repeats = 0;
  bool json = false;
  /// The profile that `calibrate` writes, and the one that `predict` checks.
  std::filesystem::path output;
  std::string profile;
  /// For `serve`: what to send, and the server to send it to in place of its own.
  std::vector<std::string> workloads;
  std::string url;
  /// A trace of `ledger` or `agent`, or the routes of `experts`.
  std::filesystem::path record;
  /// For `experts`, at most one of these: a text to route, recorded routes, or what to draw them
  /// for.
  std::filesystem::path text;
  std::filesystem::path routes;
  std::optional<double> hit_rate;
};

inline constexpr int64_t kMaxSweepMib = 256 << 10;

struct SimulateCommand {
  EngineOptions engine;
  std::string requests;
  /// The tokens that each of a line's `hash_ids` stands for.
  int32_t block_tokens = 512;
  bool joins_turns = false;
  /// Empty for all.
  std::vector<std::string> policies;
  std::string profile;
  std::optional<double> disk_gb_per_second;
  int32_t replicas = 1;
  /// events or round-robin.
  std::string routing = "events";
  int32_t in_flight = 0;
  std::optional<double> remote_gb_per_second;
  std::optional<double> remote_latency_ms;
  /// The cache sizes to try, on the first so many requests.
  std::vector<int64_t> sweep_mib;
  int32_t sweep_requests = 2000;
  bool json = false;
  std::filesystem::path html;
};

int execute(const RunCommand& command);
int execute(const ScoreCommand& command);
int execute(const ServeCommand& command);
int execute(const InspectCommand& command);
int execute(const TokenizeCommand& command);
int execute(const CompileCommand& command);
int execute(const VerifyCommand& command);
int execute(const BenchCommand& command);
int execute(const CacheCommand& command);
/// The same for a shared tier.
int tend_bucket(const CacheCommand& command);
int execute(const SimulateCommand& command);

/// The command line has been answered, with help or a complaint.
struct Exit {
  int status;
};

using Command =
    std::variant<Exit, RunCommand, ScoreCommand, ServeCommand, InspectCommand, TokenizeCommand,
                 CompileCommand, VerifyCommand, BenchCommand, CacheCommand, SimulateCommand>;

Command parse_command_line(int argc, char** argv);

}  // namespace reprise
