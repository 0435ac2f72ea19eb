#include <algorithm>
#include <cstdlib>

#include <CLI/CLI.hpp>

#include "compiler/compile.h"
#include "compiler/compile_plan.h"
#include "kernels/support/format.h"
#include "models/loading/option_table.h"
#include "tools/bench/load.h"
#include "tools/command_help.h"
#include "tools/commands.h"
#include "tools/output.h"
#include "tools/simulate/replay.h"

namespace reprise {
namespace {

constexpr int kBadUsage = 2;

CLI::Validator from_one_to(int64_t most) { return CLI::Range(int64_t{1}, most).description(""); }

void add_engine_option(CLI::App& app, const EngineOption& option, EngineOptions& options) {
  const std::string flag = flag_of(option.name);
  CLI::Option* added = nullptr;
  if (const auto* on = std::get_if<EngineOption::Flag>(&option.value)) {
    added = app.add_flag_callback(flag, [on, &options] { on->set(options, true); }, option.help);
  } else if (const auto* integer = std::get_if<EngineOption::Integer>(&option.value)) {
    const auto set = [integer, &options](int64_t value) { integer->set(options, value); };
    added = app.add_option_function<int64_t>(flag, set, option.help)
                ->check(CLI::Range(integer->least, integer->most).description(""));
  } else {
    const auto& words = std::get<EngineOption::Text>(option.value);
    const auto set = [flag, &words, &options](const std::string& value) {
      try {
        words.set(options, value);
      } catch (const Error& error) {
        throw CLI::ValidationError(flag, error.what());
      }
    };
    const auto set_each = [set](const std::vector<std::string>& values) {
      std::ranges::for_each(values, set);
    };
    added = words.is_list
                ? app.add_option_function<std::vector<std::string>>(flag, set_each, option.help)
                : app.add_option_function<std::string>(flag, set, option.help);
    if (!words.choices.empty()) added->check(CLI::IsMember(words.choices));
  }
  if (option.needs != nullptr) added->needs(flag_of(option.needs));
}

void add_model(CLI::App& app, EngineOptions& options) {
  app.add_option("MODEL", options.model,
                 "A checkpoint folder, a Hugging Face name, a .gguf or an .rpx file")
      ->required();
}

void add_engine_options(CLI::App& app, EngineOptions& options) {
  app.option_defaults()->group("Engine options");
  for (const EngineOption& option : engine_option_table()) add_engine_option(app, option, options);
  if (options.parallel == 0) {
    app.get_option("--parallel")
        ->description("Sequences that run at once (default: 512 on a GPU, 8 on a CPU)");
  }
  app.option_defaults()->group("Options");
}

void add_dump_option(CLI::App& app, std::filesystem::path& folder) {
  app.add_option("--dump-plans", folder, "A folder for what ran for each request, as plan IR");
}

// Newer versions of CLI11 would take an empty text for none.
CLI::Option* add_text_option(CLI::App& app, const char* name, std::optional<std::string>& value,
                             const char* help) {
  return app.add_option_function<std::string>(
      name, [&value](const std::string& given) { value = given; }, help);
}

CLI::Option* add_plan_option(CLI::App& app, std::vector<std::filesystem::path>& plans) {
  return app.add_option("--plan", plans, "A plan as .json or .mlir; may be repeated")
      ->allow_extra_args(false);
}

CLI::Option* add_output_option(CLI::App& app, std::filesystem::path& file) {
  return app.add_option("-o,--output", file, "Write the answers here; the same command resumes it");
}

void add_thinking_option(CLI::App& app, std::optional<bool>& thinks) {
  app.add_option_function<std::string>(
         "--thinking", [&thinks](const std::string& value) { thinks = value == "on"; },
         "Thinking, for requests that do not set it")
      ->check(CLI::IsMember({"on", "off"}));
}

void add_options(CLI::App& app, RunCommand& run) {
  CLI::Option* message = add_text_option(app, "MESSAGE", run.message,
                                         "Answer this message, after anything that is piped in");
  CLI::Option* prompt = add_text_option(app, "--prompt", run.prompt,
                                        "Answer this message, and print all that is written")
                            ->excludes(message);
  CLI::Option* requests =
      add_text_option(app, "--requests", run.requests, "A JSON Lines file; - is standard input")
          ->excludes(prompt, message);
  add_output_option(app, run.output)->needs(requests);
  add_plan_option(app, run.plans)->needs(requests);
  CLI::Option* raw = app.add_flag("--raw", run.raw, "Continue the text without the chat template");
  add_text_option(app, "--system", run.system, "A system message")->excludes(requests, raw);
  app.add_option("--image", run.images, "A PNG, JPEG or WebP file before the text; may be repeated")
      ->allow_extra_args(false)
      ->excludes(raw);
  app.parse_complete_callback([&app, &run] {
    for (const char* option : {"--raw", "--image"}) {
      if (app.count(option) > 0 && !run.prompt && !run.message)
        throw CLI::RequiresError(option, "--prompt or MESSAGE");
    }
  });
  add_thinking_option(app, run.thinks);
  app.add_flag("--show-thinking", run.shows_thinking, "Print reasoning into a pipe too");
  add_text_option(app, "--adapter", run.adapter,
                  "The one of --lora-modules for requests that name none");
  add_dump_option(app, run.dump_plans);
  app.add_option("--max-tokens", run.max_tokens,
                 "The longest answer (default: to the context's end)");
  app.add_option("--temperature", run.temperature, "0 is greedy");
  app.add_option("--top-k", run.top_k, "Draw from this many tokens");
  app.add_option("--top-p", run.top_p, "Draw from this much of the probability");
  app.add_option("--min-p", run.min_p, "Drop tokens less likely than this times the best");
  app.add_option("--seed", run.seed, "Makes sampling repeatable");
  app.footer(
      "With no text and no --requests it chats: in a terminal, or a turn for each line of a pipe.\n"
      "Sampling defaults come from the model's generation_config.json.");
}

void add_head_option(CLI::App& app, std::filesystem::path& head) {
  app.add_option("--head", head, "A safetensors file with a linear head for hidden states");
}

// These checks return what is wrong, or nothing. None repeats a key.
std::string check_api_key(const std::string& key) {
  if (key.empty()) return "the key is empty";
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7F; };
  if (std::ranges::any_of(key, is_control))
    return "the key has a line break or another control character, which no client can send";
  if (key.front() == ' ' || key.back() == ' ')
    return "the key starts or ends with a space, which no client can send";
  return key.size() > 16384 ? "the key has more than 16,384 bytes" : "";
}

std::string check_record_key(const std::string& key) {
  return key.size() < 16 ? "the key must have at least 16 characters" : "";
}

std::string check_origin(const std::string& origin) {
  const size_t scheme = origin.find("://");
  const bool is_origin = scheme != std::string::npos && scheme > 0 && scheme + 3 < origin.size() &&
                         origin.find_first_of("/* ", scheme + 3) == std::string::npos;
  return is_origin || origin == "*" || origin == "null"
             ? ""
             : "it must be * or an origin such as https://example.org:8443, without a path";
}

std::string check_host(const std::string& host) {
  return host == "*" || (!host.empty() && host.find_first_of("/* ") == std::string::npos)
             ? ""
             : "it must be * or a name such as example.org";
}

// CLI11 takes an empty variable for one that is not set, and its newer versions an invalid one too.
// A secret that failed to load would then leave the server open.
void refuse_ignored_variables(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    const std::string name = option->get_envname();
    const char* value = name.empty() ? nullptr : std::getenv(name.c_str());
    if (option->count() > 0 || value == nullptr) continue;
    throw CLI::ValidationError(
        name, *value == '\0' ? "it is set, and empty" : (*option->get_validator(0))(value));
  }
}

void add_request_defaults(CLI::App& app, RequestDefaults& defaults) {
  const auto add_number = [&](const char* name, auto& value, double least, double most,
                              const char* help) {
    // Unlike CLI::Range, this also refuses NaN.
    app.add_option(name, value, help)->check([=](const std::string& given) {
      const double number = std::strtod(given.c_str(), nullptr);
      return number >= least && number <= most
                 ? std::string()
                 : text("it must be a number from {:.10g} to {:.10g}", least, most);
    });
  };
  app.option_defaults()->group("Defaults for requests");
  add_number("--temperature", defaults.temperature, 0, 1e6, "0 is greedy");
  add_number("--top-k", defaults.top_k, -1, INT32_MAX, "Draw from this many tokens");
  add_number("--top-p", defaults.top_p, 0, 1, "Draw from this much of the probability");
  add_number("--min-p", defaults.min_p, 0, 1, "Drop tokens less likely than this times the best");
  add_number("--repetition-penalty", defaults.repetition_penalty, 1e-6, 1e6, "1 is none");
  add_number("--presence-penalty", defaults.presence_penalty, -1e6, 1e6, "0 is none");
  add_number("--frequency-penalty", defaults.frequency_penalty, -1e6, 1e6, "0 is none");
  add_thinking_option(app, defaults.thinks);
  add_number("--thinking-budget", defaults.thinking_budget, 0, INT32_MAX,
             "The most tokens of reasoning; a request may ask for fewer");
  add_number("--max-tokens", defaults.max_tokens, 1, INT32_MAX,
             "The longest answer; a request may ask for less");
  app.option_defaults()->group("Options");
}

void add_options(CLI::App& app, ServeCommand& serve) {
  const auto add_limit = [&](const char* name, int32_t& value, int32_t least, int32_t most,
                             const char* help) {
    app.add_option(name, value, help)
        ->check(CLI::Range(least, most).description(""))
        ->capture_default_str();
  };
  app.add_option("--host", serve.host, "The address to listen on")->capture_default_str();
  add_limit("--port", serve.port, 0, 65535, "0 takes a free port");
  app.add_option("--api-key", serve.api_key, "What clients must send, but to /health")
      ->envname("REPRISE_API_KEY")
      ->check(check_api_key);
  app.add_option("--allow-origin", serve.allowed_origins,
                 "Let web pages of this origin in, or * for all; may be repeated")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(check_origin);
  app.add_option("--allow-host", serve.allowed_hosts,
                 "Answer to this name too, or * for all; may be repeated")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(check_host);
  app.add_option("--served-model-name", serve.name, "The name that /v1/models lists");
  add_plan_option(app, serve.plans);
  add_head_option(app, serve.head);
  add_dump_option(app, serve.dump_plans);
  add_limit("--max-body-mib", serve.max_body_mib, 1, 512, "The largest request");
  add_limit("--max-connections", serve.max_connections, 1, 1 << 16, "Open connections");
  add_limit("--max-queue", serve.max_queue, 0, 1 << 20, "Requests that may wait for their turn");
  add_limit("--request-memory-mib", serve.request_memory_mib, 16, 1 << 24,
            "Host memory for all requests in flight");
  add_limit("--idle-seconds", serve.idle_seconds, 1, 1 << 20,
            "How long a silent client is waited for");
  add_limit("--keep-alive-ms", serve.keep_alive_ms, 1, 1 << 30, "The longest silence in a stream");
  add_limit("--grace-seconds", serve.grace_seconds, 0, 1 << 20,
            "How long requests may go on after SIGTERM");
  add_limit("--stall-seconds", serve.stall_seconds, 1, 1 << 20,
            "How long one step may take before /health fails");
  app.add_option("--log-format", serve.log_format, "The form of the log's lines")
      ->check(CLI::IsMember({"text", "json"}))
      ->capture_default_str();
  app.add_option("--record", serve.record, "Append a trace for simulate, with no text in it");
  app.add_option("--record-key", serve.record_key,
                 "Lets traces of several runs be joined (default: drawn, and never told)")
      ->envname("REPRISE_RECORD_KEY")
      ->check(check_record_key);
  app.add_option("--kv-events", serve.kv_events,
                 "Tell routers what is cached, at an address such as tcp://127.0.0.1:5557");
  add_request_defaults(app, serve.defaults);
}

void add_options(CLI::App& app, ScoreCommand& score) {
  app.add_option("--requests", score.requests, "A JSON Lines file; - is standard input")
      ->required();
  add_output_option(app, score.output);
  add_plan_option(app, score.plans);
  add_head_option(app, score.head);
  add_dump_option(app, score.dump_plans);
  app.add_flag("--no-share", score.no_share, "Read every candidate's whole prompt");
}

void add_options(CLI::App& app, InspectCommand& inspect) {
  add_plan_option(app, inspect.plans);
  app.add_option("--hole-tokens", inspect.hole_tokens,
                 "Tokens to assume in each hole (default: 256)")
      ->check(from_one_to(1 << 22));
  CLI::Option* json = app.add_flag("--json", inspect.json, "Print JSON");
  app.add_flag("--dot", inspect.dot, "Print a Graphviz graph")->excludes(json);
  app.footer(
      "No weights are downloaded or read. --device-memory-mib N plans for a GPU of that size.\n"
      "MODEL may also be an .mlir plan that has no text.");
}

void add_options(CLI::App& app, TokenizeCommand& tokenize) {
  app.add_flag("--decode", tokenize.decode, "Read a JSON list of ids and print their text");
}

void add_options(CLI::App& app, CompileCommand& compile) {
  app.add_option("-o,--output", compile.output, "The file to write (IR may go to standard output)");
  add_plan_option(app, compile.plans);
  std::vector<std::string> stages;
  for (const std::string_view stage : ir_stages()) stages.emplace_back(stage);
  for (const std::string_view stage : plan_stages()) {
    if (stage != stages.front()) stages.emplace_back(stage);
  }
  app.add_option("--emit", compile.emit, "Stop after this stage and write IR")
      ->check(CLI::IsMember(stages));
  app.add_flag("--unfused", compile.unfused, "Give every operation a kernel of its own");
  app.parse_complete_callback([&compile] {
    if (compile.output.empty() && compile.emit.empty()) throw CLI::RequiredError("--output");
  });
}

void add_options(CLI::App& app, VerifyCommand& verify) {
  app.add_option("--break-handoff", verify.break_handoff,
                 "Hand over this part of another sequence, to see the checks fail")
      ->check(CLI::IsMember({"state", "chunk", "conv", "kv"}));
}

void add_profile_option(CLI::App& app, std::string& profile) {
  app.add_option("--profile", profile,
                 "A device's rates: a file from bench calibrate, h100 (default) or cpu");
}

void add_options(CLI::App& app, SimulateCommand& simulate) {
  app.add_option("--requests", simulate.requests,
                 "JSON Lines: requests of run, a recorded trace or Mooncake's; - is standard input")
      ->required();
  app.add_flag("--join-turns", simulate.joins_turns,
               "Let a prompt of hash_ids continue one whose whole blocks it has");
  app.add_option("--block-tokens", simulate.block_tokens, "The tokens behind each of hash_ids")
      ->check(from_one_to(1 << 24))
      ->capture_default_str();
  std::vector<std::string> names;
  for (const simulate::PolicyKind& policy : simulate::kPolicies) names.emplace_back(policy.name);
  app.add_option("--policies", simulate.policies, "Which to compare with the bound (default: all)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(names));
  add_profile_option(app, simulate.profile);
  const auto add_rate = [&](const char* name, std::optional<double>& rate, const char* help) {
    app.add_option(name, rate, help)->check([](const std::string& value) {
      const double number = std::strtod(value.c_str(), nullptr);
      return number >= 1e-6 && number <= 1e6 ? "" : "it must be from 0.000001 to 1000000";
    });
  };
  add_rate("--disk-gb-per-second", simulate.disk_gb_per_second,
           "The disk's rate, in place of the profile's");
  app.add_option("--replicas", simulate.replicas, "Engines behind one router")
      ->check(from_one_to(1 << 14));
  app.add_option("--routing", simulate.routing, "How the router picks one")
      ->check(CLI::IsMember({"events", "round-robin"}))
      ->capture_default_str();
  app.add_option("--in-flight", simulate.in_flight,
                 "Requests that the router has under way (default: one for each replica)")
      ->check(from_one_to(1 << 20));
  add_rate("--remote-gb-per-second", simulate.remote_gb_per_second,
           "Adds a shared tier, which gives each replica this rate (default: 1)");
  add_rate("--remote-latency-ms", simulate.remote_latency_ms,
           "Adds a shared tier, with this time for a round trip (default: 10)");
  app.add_option("--sweep-mib", simulate.sweep_mib, "Cache sizes to try, with commas between them")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(from_one_to(kMaxSweepMib));
  app.add_option("--sweep-requests", simulate.sweep_requests,
                 "How many first requests each size is tried on; 0 tries none")
      ->check(CLI::Range(0, INT32_MAX).description(""))
      ->capture_default_str();
  app.add_flag("--json", simulate.json, "Print JSON, with each request's hit and time");
  app.add_option("--html", simulate.html, "Also write a page with charts");
  app.footer(
      "It needs only MODEL's config.json, and a tokenizer if requests are text.\n"
      "The engine options describe the engine to plan for; no device and no cache folder is "
      "touched.");
}

void add_options(CLI::App& app, BenchCommand& bench) {
  app.add_option("NAME", bench.name, "What to time")
      ->required()
      ->check(CLI::IsMember({"calibrate", "predict", "prefill", "decode", "branches", "kernels",
                             "tree", "ledger", "agent", "cache", "serve", "kv", "disk", "spec",
                             "experts", "images", "remote"}));
  app.add_option("--tokens", bench.tokens, "Prompt lengths, with commas between them")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(from_one_to(1 << 24));
  app.add_option("--candidates", bench.candidates, "Numbers of candidates in a tree")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(from_one_to(plan_limits::kResults));
  app.add_option("--repeats", bench.repeats, "How many times to take each measurement")
      ->check(from_one_to(1 << 20));
  app.add_flag("--json", bench.json, "Print one JSON line for each length");
  app.add_option("-o,--output", bench.output, "The profile that calibrate writes");
  add_profile_option(app, bench.profile);
  auto* record = app.add_option(
      "--record", bench.record,
      "Append a trace of ledger or agent, for simulate; or write the routes of experts");
  auto* to_route =
      app.add_option("--text", bench.text, "A file whose tokens give experts its routes");
  auto* routes = app.add_option("--routes", bench.routes, "Routes that experts has recorded")
                     ->excludes(to_route);
  app.add_option("--hit-rate", bench.hit_rate, "Draw routes of which this share hits")
      ->check(CLI::Validator(
          [](const std::string& value) {
            double share = -1;
            return CLI::detail::lexical_cast(value, share) && share >= 0 && share <= 1
                       ? ""
                       : "it must be from 0 to 1";
          },
          "0 to 1"))
      ->excludes(to_route, routes, record);
  auto* workloads =
      app.add_option("--workloads", bench.workloads, "What serve sends, one after another")
          ->delimiter(',')
          ->allow_extra_args(false)
          ->check(CLI::IsMember(std::vector<std::string>(kWorkloads.begin(), kWorkloads.end())));
  app.add_option("--url", bench.url, "Send the workloads to this server, and load no model")
      ->needs(workloads);
  app.parse_complete_callback([&app, &bench] {
    const auto only_for = [&](const char* option, bool applies, const char* names) {
      if (app.count(option) > 0 && !applies)
        throw CLI::ValidationError(option, std::string("it is for bench ") + names);
    };
    only_for("--output", bench.name == "calibrate", "calibrate");
    only_for("--profile", bench.name == "predict", "predict");
    only_for("--workloads", bench.name == "serve", "serve");
    only_for("--record", bench.name == "ledger" || bench.name == "agent" || bench.name == "experts",
             "ledger, agent and experts");
    for (const char* option : {"--text", "--routes", "--hit-rate"})
      only_for(option, bench.name == "experts", "experts");
  });
}

void add_cache_command(CLI::App& app, Command& chosen) {
  const auto options = std::make_shared<CacheCommand>();
  const auto engine = std::make_shared<EngineOptions>();
  CLI::App& command = *app.add_subcommand("cache", "List, check or empty a cache folder or bucket");
  command.add_option("ACTION", options->action, "What to do")
      ->required()
      ->check(CLI::IsMember({"ls", "verify", "prune", "clear"}));
  command.add_option("DIR,--cache-dir", engine->cache.folder, "The folder, or s3://BUCKET/PREFIX")
      ->required();
  for (const char* name : {"cache_disk_mib", "cache_disk_entries"})
    add_engine_option(command, engine_option_named(name), *engine);
  command.add_flag("--json", options->json, "Print one JSON line for each entry");
  command.final_callback([options, engine, &chosen] {
    options->cache = engine->cache;
    if (options->cache.folder.string().starts_with("s3://"))
      options->cache.remote = std::exchange(options->cache.folder, {});
    chosen = *options;
  });
}

template <typename Options>
void add_command(CLI::App& app, const char* name, const char* summary, Command& chosen) {
  const auto options = std::make_shared<Options>();
  CLI::App& command = *app.add_subcommand(name, summary);
  // Arguments without a flag are taken in this order.
  constexpr bool kModelComesLast = std::is_same_v<Options, BenchCommand>;
  if (!kModelComesLast) add_model(command, options->engine);
  add_options(command, *options);
  if (kModelComesLast) add_model(command, options->engine);
  add_engine_options(command, options->engine);
  command.final_callback([options, &command, &chosen] {
    refuse_ignored_variables(command);
    chosen = *options;
  });
}

}  // namespace

Command parse_command_line(int argc, char** argv) {
  CLI::App app("Exact inference for hybrid language models", "reprise");
  app.set_version_flag("--version", "reprise " REPRISE_VERSION);
  app.require_subcommand(0, 1);
  Command chosen = Exit{kBadUsage};
  add_command<RunCommand>(app, "run", "Chat, answer a message, or answer a file of requests",
                          chosen);
  add_command<ScoreCommand>(app, "score", "Score candidates under shared prefixes", chosen);
  add_command<ServeCommand>(app, "serve",
                            "Serve the OpenAI and Anthropic APIs, and a page to chat in", chosen);
  add_command<InspectCommand>(app, "inspect", "Show whether a model runs and fits, or a plan",
                              chosen);
  add_command<TokenizeCommand>(app, "tokenize", "Print the token ids of standard input", chosen);
  add_command<CompileCommand>(app, "compile", "Compile a model ahead of time", chosen);
  add_command<VerifyCommand>(app, "verify", "Test that reuse gives the bits of a cold run", chosen);
  add_command<BenchCommand>(app, "bench", "Time prefill, decode, scoring, the cache or the server",
                            chosen);
  add_command<SimulateCommand>(app, "simulate",
                               "Plan prefill capacity for your traffic, without a GPU", chosen);
  add_cache_command(app, chosen);
  std::vector<std::string> names;
  for (CLI::App* command : app.get_subcommands({})) {
    names.push_back(command->get_name());
    // The list of commands shows the summary alone.
    command->preparse_callback([command](size_t) {
      command->description(text("{}\n\nFor example:{}\n", command->get_description(),
                                examples_of(command->get_name())));
    });
  }
  if (argc > 1 && argv[1][0] != '-' && std::ranges::count(names, argv[1]) == 0) {
    print_error(unknown_command(argv[1], names));
    return Exit{kBadUsage};
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return Exit{app.exit(request)};
  } catch (const CLI::ParseError& error) {
    const bool is_unquoted =
        error.get_name() == "ExtrasError" && app.get_subcommand("run")->count("MESSAGE") > 0;
    print_error(std::string(error.what()) +
                (is_unquoted ? " (a message needs quotes; see --help)" : " (see --help)"));
    return Exit{kBadUsage};
  }
  if (app.get_subcommands().empty()) std::cerr << app.help();
  return chosen;
}

}  // namespace reprise
