#pragma once

#include <string>

#include "isa/code.h"

namespace qkiln::engine::jit {

/// Shows new code to people and profilers, as the settings ask.
struct CodeReport {
  std::string dump_dir{};
  bool perf_map = false;

  [[nodiscard]] bool is_wanted() const { return perf_map || !dump_dir.empty(); }
  void publish(const std::string& name, const isa::Code& code) const;
};

}  // namespace qkiln::engine::jit
