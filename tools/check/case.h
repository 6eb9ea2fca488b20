#pragma once

#include <optional>
#include <string>

#include "problems/job.h"
#include "problems/problem.h"

namespace qkiln::tools {

/// A problem, and what the library must make of it.
struct Case {
  std::string name{};
  Problem problem{};
  Output expected{};
  std::optional<double> tolerance{};
  bool refused = false;  ///< The library must throw, and `expected` means nothing.
};

struct Verdict {
  std::optional<std::string> failure{};
  std::string kernel{};  ///< Empty if the library made no plan, or was right to refuse.
};

Verdict judge(const Case& test, const Engine& engine, Executor* executor);

}  // namespace qkiln::tools
