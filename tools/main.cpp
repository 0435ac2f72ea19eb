#include <cstdio>
#include <exception>
#include <new>

#include "tools/commands.h"
#include "tools/output.h"

int main(int argc, char** argv) {
  using namespace reprise;
  try {
    return std::visit([](const auto& command) { return execute(command); },
                      parse_command_line(argc, argv));
  } catch (const std::bad_alloc&) {
    print_error("the host is out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return 1;
}
