#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "engine/access.h"
#include "engine/kernel_factory.h"
#include "engine/selection.h"
#include "engine/settings.h"

namespace qkiln {
namespace engine {

template <class Kernel>
struct Plan {
  std::unique_ptr<Kernel> kernel;
  std::string name;
};

}  // namespace engine

struct Engine::State {
  explicit State(const EngineOptions& options);

  /// Asks the factory for a kernel. `describe` gives the problem as text, and is called only for the log.
  template <class Describe, class... Problem>
  auto plan(const Describe& describe, const Problem&... problem) const {
    const auto start = std::chrono::steady_clock::now();
    engine::PlanReport report;
    auto kernel = factory->make(problem..., report);
    std::string name = join({to_string(selection.isa), ":", kernel->name()});
    if (settings.log) log(describe(), name, report, std::chrono::steady_clock::now() - start);
    return engine::Plan<typename decltype(kernel)::element_type>{std::move(kernel), std::move(name)};
  }

  isa::Cpu cpu = isa::host_cpu();
  engine::Settings settings;
  engine::Selection selection;
  std::unique_ptr<const engine::KernelFactory> factory;

 private:
  void log(const std::string& problem, const std::string& kernel, const engine::PlanReport& report,
           std::chrono::nanoseconds time) const;
};

}  // namespace qkiln
