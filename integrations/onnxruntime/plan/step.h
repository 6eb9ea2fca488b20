#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/numbers.h"
#include "plan/call.h"
#include "qkiln/types.h"

namespace qkiln::ort {

/// A tensor's bytes during one run. One that is left out has none.
struct Operand {
  DataType type = DataType::u8;
  Buffer buffer{};

  template <class Number>
  void read(std::vector<Number>& numbers) const {
    read_numbers(type, buffer, numbers);
  }
};

struct StepContext {
  std::span<const Operand> operands;
  Executor* executor;
  Block* scratch;
};

/// One call into qkiln. A step belongs to one caller, so it may keep what it prepares.
class Step {
 public:
  Step() = default;
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  virtual ~Step() = default;

  virtual void run(const StepContext& context) = 0;
  /// That of the last run.
  [[nodiscard]] virtual std::string kernel_name() const = 0;
};

/// A step that calls `function(kernel, context)`.
template <class Kernel, std::invocable<const Kernel&, const StepContext&> Function>
[[nodiscard]] std::unique_ptr<Step> make_step(Kernel kernel, Function function) {
  struct FunctionStep final : Step {
    FunctionStep(Kernel&& own, Function&& moved) : kernel(std::move(own)), call(std::move(moved)) {}
    void run(const StepContext& context) override { call(kernel, context); }
    std::string kernel_name() const override { return kernel.kernel_name(); }
    Kernel kernel;
    Function call;
  };
  return std::make_unique<FunctionStep>(std::move(kernel), std::move(function));
}

}  // namespace qkiln::ort
