// Shows the Python tests what a tower gets: image_driver [LEAST_PIXELS MOST_PIXELS] <FILE >PPM.

#include <iostream>
#include <iterator>
#include <string>

#include "kernels/support/error.h"
#include "models/images/resize.h"

// Any other exception is a fault, and ends the program with a signal that the tests see.
// NOLINTNEXTLINE(bugprone-exception-escape)
int main(int argc, char** argv) try {
  using namespace reprise;
  Bitmap bitmap = decode_image(std::string(std::istreambuf_iterator<char>(std::cin), {}));
  if (argc == 3) {
    const ImageSize size =
        size_for_tower(bitmap.size, {32, std::stoi(argv[1]), std::stoi(argv[2])});
    bitmap = resized(std::move(bitmap), size);
  }
  std::cout << "P6 " << bitmap.size.width << ' ' << bitmap.size.height << " 255\n";
  std::cout.write(reinterpret_cast<const char*>(bitmap.levels.data()), std::ssize(bitmap.levels));
  return 0;
} catch (const reprise::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
