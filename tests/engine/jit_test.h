#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "support/backends.h"
#include "support/checks.h"
#include "support/convolution_case.h"
#include "support/reorder_case.h"

namespace qkiln::testing {

/// For tests that need generated code, on any one backend.
class JitTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (tested_isas().empty()) GTEST_SKIP() << "no JIT backend is tested";
  }

  static Engine jit_engine(EngineOptions options = {}) {
    options.max_isa = tested_isas().back();
    return Engine(options);
  }

  [[nodiscard]] ::testing::AssertionResult runs_right(const PlannedConvolution& planned) const {
    return same_elements(planned.run(convolution.source), convolution_output, DataType::u8);
  }

  [[nodiscard]] ::testing::AssertionResult runs_right(const Reorder& planned) const {
    return reorder.is_right(reorder.run(planned, ReorderScales(planned, reorder.values())));
  }

  const ConvolutionCase convolution{depthwise(19, {5, 6}, {3, 3})};
  const Bytes convolution_output = convolution.expected();
  const ReorderCase reorder{{{{300}, DataType::f32}, {{300}, DataType::u8}, scaled(DataType::f32, DataType::u8)}};
};

struct Mapping {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  bool writable = false;
  bool executable = false;
};

/// This process's address space.
inline std::vector<Mapping> mappings() {
  std::vector<Mapping> all;
  std::ifstream file("/proc/self/maps");
  for (std::string line; std::getline(file, line);) {
    Mapping mapping;
    char dash = 0;
    std::string permissions;
    std::istringstream(line) >> std::hex >> mapping.begin >> dash >> mapping.end >> permissions;
    mapping.writable = permissions.at(1) == 'w';
    mapping.executable = permissions.at(2) == 'x';
    all.push_back(mapping);
  }
  return all;
}

inline std::size_t executable_bytes() {
  std::size_t bytes = 0;
  for (const Mapping& mapping : mappings()) bytes += mapping.executable ? mapping.end - mapping.begin : 0;
  return bytes;
}

}  // namespace qkiln::testing
