// Replays a program's first plan for each line of standard input, which fills its one hole.
//
//   reprise compile MODEL --plan examples/plans/sentiment.json -o sentiment.rpx
//   echo "A delight from start to finish." | replay sentiment.rpx

#include <exception>
#include <iostream>
#include <numeric>

#include <reprise/reprise.h>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: replay PROGRAM.rpx\n";
    return 2;
  }
  reprise::Model model(argv[1]);
  if (model.plans().empty() || model.holes(model.plans()[0]).size() != 1) {
    std::cerr << argv[1] << " needs a plan with one hole\n";
    return 1;
  }
  const std::string plan = model.plans()[0];
  const std::string hole = model.holes(plan)[0];
  for (std::string line; std::getline(std::cin, line);) {
    const reprise::Replay replay = model.replay(plan, {{hole, line}});
    for (const reprise::Result& result : replay.results) {
      std::cout << result.name << ' '
                << std::accumulate(result.values.begin(), result.values.end(), 0.0) << '\n';
    }
    std::cout << "computed " << replay.computed_tokens << ", cached " << replay.cached_tokens
              << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
