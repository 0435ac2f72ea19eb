#include "tools/command_help.h"

#include <algorithm>
#include <map>

#include "llvm/ADT/edit_distance.h"

#include "kernels/support/ascii.h"
#include "kernels/support/format.h"

namespace reprise {

std::string_view examples_of(std::string_view command) {
  const std::map<std::string_view, std::string_view> examples = {
      {"run", R"(
  reprise run HuggingFaceTB/SmolLM2-135M-Instruct
  cat notes.txt | reprise run MODEL "Summarise this."
  reprise run MODEL --requests requests.jsonl --output answers.jsonl --parallel 16)"},
      {"score", R"(
  echo '{"prompt": "The capital of France is", "candidates": [" Paris", " Lyon"]}' |
    reprise score HuggingFaceTB/SmolLM2-135M-Instruct --requests -)"},
      {"serve", "\n  reprise serve HuggingFaceTB/SmolLM2-135M-Instruct --port 8000"},
      {"inspect",
       "\n  reprise inspect HuggingFaceTB/SmolLM2-135M-Instruct --device-memory-mib 8192"},
      {"tokenize", "\n  echo Hello | reprise tokenize HuggingFaceTB/SmolLM2-135M-Instruct"},
      {"compile", "\n  reprise compile HuggingFaceTB/SmolLM2-135M-Instruct -o model.rpx"},
      {"verify", "\n  reprise verify HuggingFaceTB/SmolLM2-135M-Instruct"},
      {"bench", "\n  reprise bench decode HuggingFaceTB/SmolLM2-135M-Instruct"},
      {"simulate", "\n  reprise simulate MODEL --requests trace.jsonl --html report.html"},
      {"cache", "\n  reprise cache ls FOLDER"}};
  return examples.at(command);
}

std::string unknown_command(std::string_view word, std::span<const std::string> commands) {
  // What other engines call them.
  const std::map<std::string, std::string> synonyms = {
      {"chat", "run"}, {"generate", "run"}, {"show", "inspect"}, {"benchmark", "bench"}};
  const std::string typed = lower_case(std::string(word));
  const auto distance = [&](const std::string& name) {
    if (std::ranges::is_permutation(typed, name)) return 0U;
    return llvm::ComputeEditDistance(llvm::ArrayRef(typed.data(), typed.size()),
                                     llvm::ArrayRef(name.data(), name.size()));
  };
  std::string meant = *std::ranges::min_element(commands, {}, distance);
  if (distance(meant) > 2) meant.clear();
  if (const auto found = synonyms.find(typed); found != synonyms.end()) meant = found->second;
  if (typed == "help") meant = "--help";
  if (typed == "version") meant = "--version";
  if (typed.find_first_of("/.") != std::string::npos) meant = "run " + printable(word);
  return text("there is no command '{}'{}", printable(word),
              meant.empty() ? " (see --help)" : text("; did you mean 'reprise {}'?", meant));
}

}  // namespace reprise
