#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "base/boundary.h"
#include "engine/engine_state.h"
#include "engine/sharing.h"

namespace qkiln::engine {

/// What the state of every plan starts from: a kernel, and the engine that it needs.
template <class Kernel>
class Operation {
 public:
  /// Asks the engine's factory for the kernel. `describe` gives the problem as text, and is called only for the log.
  template <class Describe, class... Problem>
  Operation(const Engine& engine, const Describe& describe, const Problem&... problem) : engine_(engine) {
    const auto& state = detail::Access::state(engine);
    const auto start = std::chrono::steady_clock::now();
    PlanReport report{.is_logged = static_cast<bool>(state.settings.log)};
    kernel_ = state.factory->make(problem..., report);
    if (report.is_logged) state.log(describe(), kernel_->name(), report, std::chrono::steady_clock::now() - start);
  }

  [[nodiscard]] const Kernel& kernel() const { return *kernel_; }

  /// An empty tensor was planned as a small one, and runs as no work.
  template <class Call>
  void run(const Call& call, const Workers& workers, bool is_empty) const {
    share_out(is_empty ? Work{} : kernel_->work(), workers,
              [&](int /*task*/, const Share& share) { kernel_->run(call, share); });
  }

 private:
  Engine engine_;
  std::unique_ptr<const Kernel> kernel_;
};

/// The state of a public class, made inside the library's boundary.
template <class State, class... Arguments>
[[nodiscard, gnu::cold]] std::shared_ptr<const State> make_state(const Arguments&... arguments) {
  return at_boundary([&] { return std::make_shared<const State>(arguments...); });
}

}  // namespace qkiln::engine
