#include <gtest/gtest.h>

#include <exception>
#include <iostream>
#include <string>

#include "support/backends.h"

int main(int argc, char** argv) try {
  ::testing::InitGoogleTest(&argc, argv);
  const std::string backends = qkiln::testing::backend_report();
  const int status = RUN_ALL_TESTS();
  if (!GTEST_FLAG_GET(list_tests)) std::cout << backends;
  return status;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
