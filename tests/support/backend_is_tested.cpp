// Tells ctest whether the test programs cover one backend here.

#include <exception>
#include <iostream>

#include "support/backends.h"

int main(int argc, char** argv) try {
  constexpr int skipped = 77;
  if (argc != 2) {
    std::cerr << "usage: backend_is_tested BACKEND\n";
    return 2;
  }
  std::cout << qkiln::testing::backend_report();
  return qkiln::testing::reason_to_skip(qkiln::parse_isa(argv[1])) ? skipped : 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
