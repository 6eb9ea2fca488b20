#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "engine/access.h"
#include "engine/kernel_factory.h"
#include "engine/selection.h"
#include "engine/settings.h"

namespace qkiln {

struct Engine::State {
  explicit State(const EngineOptions& options);

  void log(const std::string& problem, const std::string& kernel, const engine::PlanReport& report,
           std::chrono::nanoseconds time) const;

  engine::Settings settings;
  engine::Selection selection;
  std::unique_ptr<const engine::KernelFactory> factory;
};

namespace engine {

/// An engine that generates code for any target, be it in the table of backends or not. The processor must run it.
[[nodiscard]] Engine engine_with(const isa::Target& target, const EngineOptions& options = {});

/// A portable engine with the same log.
[[nodiscard]] Engine without_generated_code(const Engine& engine);

}  // namespace engine
}  // namespace qkiln
