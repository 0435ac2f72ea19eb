// Lets the Python tests resolve a checkpoint:
// hub_driver MODEL [config] [text] [weights] [drafter] [vision].

#include <algorithm>
#include <cstdio>
#include <vector>

#include "kernels/support/error.h"
#include "models/hub/hub.h"

// Any other exception is a fault, and ends the program with a signal that the tests see.
// NOLINTNEXTLINE(bugprone-exception-escape)
int main(int argc, char** argv) try {
  if (argc < 2) return 2;
  const std::vector<std::string_view> words(argv + 2, argv + argc);
  const auto wants = [&](std::string_view part) { return std::ranges::count(words, part) > 0; };
  const reprise::Needs needs{wants("config"), wants("text"), wants("weights"), wants("drafter"),
                             wants("vision")};
  std::puts(reprise::resolve_checkpoint(argv[1], needs).c_str());
  return 0;
} catch (const reprise::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
